package redpanda

import (
	"math"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestLimitsReachTheClient(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	limits := func(fields string) (values []any) {
		out := b.output(fields)
		require.NoError(t, out.WriteBatch(t.Context(), batchOf("t", "a=1", "a=2", "a=3")))
		for _, opt := range []any{
			kgo.MetadataMaxAge, kgo.RequestTimeoutOverhead, kgo.ConnIdleTimeout, kgo.BrokerMaxWriteBytes, kgo.MaxBufferedRecords,
			kgo.MaxBufferedBytes, kgo.MaxProduceRequestsInflightPerBroker, kgo.RecordRetries, kgo.RecordDeliveryTimeout,
		} {
			values = append(values, out.shared.current.OptValue(opt))
		}
		return values
	}
	assert.Equal(t, []any{time.Minute, 10 * time.Second, 20 * time.Second, int32(100 << 20), int64(10_000), int64(0), 1, int64(math.MaxInt64), time.Duration(0)},
		limits(""))
	assert.Equal(t, []any{time.Second, 3 * time.Second, 4 * time.Second, int32(5 << 20), int64(2), int64(7 << 20), 8, int64(9), time.Minute}, limits(`
metadata_max_age: 1s
request_timeout_overhead: 3s
conn_idle_timeout: 4s
broker_write_max_bytes: 5MiB
max_buffered_records: 2
max_buffered_bytes: 7MiB
idempotent_write: false
max_in_flight_requests: 8
record_retries: 9
record_delivery_timeout: 1m`))
	assert.Contains(t, limits("max_message_bytes: 512MiB\nmax_in_flight_requests: 5\nmax_buffered_bytes: 0"), int32(1<<30))
}

func TestAcksAndIdempotenceReachTheBroker(t *testing.T) {
	t.Parallel()
	type write struct {
		acks       int16
		idempotent bool
	}
	for fields, want := range map[string]write{
		"":                                      {-1, true},
		"idempotent_write: false":               {-1, false},
		"idempotent_write: false\nacks: leader": {1, false},
		"idempotent_write: false\nacks: none":   {0, false},
	} {
		b, seen := startFake(t), make(chan write, 1)
		b.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
			b.DropControl()
			produce := request.(*kmsg.ProduceRequest)
			var batch kmsg.RecordBatch
			assert.NoError(t, batch.ReadFrom(produce.Topics[0].Partitions[0].Records))
			seen <- write{produce.Acks, batch.ProducerID >= 0}
			return nil, nil, false
		})
		require.NoError(t, b.output(fields).WriteBatch(t.Context(), batchOf("t", "a=1")))
		assert.Equal(t, want, <-seen, fields)
	}
}

func TestSettingsThatGiveUpAGuaranteeAreWarnedOf(t *testing.T) {
	for fields, want := range map[string]int{
		"idempotent_write: false": 0, "max_in_flight_requests: 5": 0, "partitioner: round_robin": 1,
		"idempotent_write: false, acks: leader": 1, "idempotent_write: false, max_in_flight_requests: 2": 1,
	} {
		conf, err := spec().ParseYAML("{seed_brokers: [127.0.0.1:1], topic: t, "+fields+"}", nil)
		require.NoError(t, err)
		c, err := parse(conf)
		require.NoError(t, err)
		assert.Len(t, c.warnings, want, fields)
	}
}

func TestPartitioners(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	counts := func(fields string) map[int32]int {
		b.createTopic("wide", 3, nil)
		defer b.deleteTopic("wide")
		counts := map[int32]int{}
		require.NoError(t, b.output(fields).WriteBatch(t.Context(), batchOf("wide", "k=2", "k=2", "k=0", "k=2", "k=2", "k=2")))
		for _, r := range b.read("wide") {
			counts[r.Partition]++
		}
		return counts
	}
	assert.Len(t, counts("partitioner: murmur2_hash"), 1)
	assert.Equal(t, map[int32]int{0: 2, 1: 2, 2: 2}, counts("partitioner: round_robin"))
	assert.Equal(t, map[int32]int{0: 1, 2: 5}, counts("partitioner: manual\npartition: ${! content() }"))
	total := 0
	for _, n := range counts("partitioner: least_backup") {
		total += n
	}
	assert.Equal(t, 6, total)

	failed := failures(t, b.output("partitioner: manual\npartition: ${! content() }"), batchOf("t", "a=0", "b=1"))
	require.Len(t, failed, 1)
	require.ErrorContains(t, failed[1], "partition")
}

func TestABadTimestampFailsItsRecordAndTheLaterOnesOfItsKey(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	failed := failures(t, b.output("timestamp_ms: ${! content() }"), batchOf("t", "a=soon", "b=1700000000123", "a=5"))
	require.Len(t, failed, 2)
	require.ErrorContains(t, failed[0], `timestamp_ms: "soon" is not a whole number`)
	require.ErrorIs(t, failed[2], errBehind)
	records := b.read("t")
	require.Len(t, records, 1)
	assert.EqualValues(t, 1700000000123, records[0].Timestamp.UnixMilli())
}

func TestARecordOverTheBufferNamesThatField(t *testing.T) {
	t.Parallel()
	failed := failures(t, startBroker(t, open).output("max_buffered_bytes: 200"), batchOf("t", "a=1", "b="+string(make([]byte, 300))))
	require.Len(t, failed, 1)
	require.ErrorContains(t, failed[1], "is over max_buffered_bytes (200)")
}

func TestLimitsEndTheRetriesOfAWrite(t *testing.T) {
	t.Parallel()
	write := func(fields string) (attempts int32, err error) {
		b := startFake(t)
		var seen atomic.Int32
		b.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
			b.KeepControl()
			seen.Add(1)
			topic := request.(*kmsg.ProduceRequest).Topics[0]
			response := request.ResponseKind().(*kmsg.ProduceResponse)
			response.Topics = []kmsg.ProduceResponseTopic{{
				Topic: topic.Topic, TopicID: topic.TopicID,
				Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: kerr.NotEnoughReplicas.Code}},
			}}
			return response, nil, true
		})
		err = b.output("metadata_max_age: 100ms\n"+fields).WriteBatch(t.Context(), batchOf("t", "a=1"))
		require.NotErrorIs(t, err, errRefused, "an outage is not the record's fault")
		return seen.Load(), err
	}
	attempts, err := write("record_retries: 2")
	require.Error(t, err)
	assert.EqualValues(t, 3, attempts)
	_, err = write("record_delivery_timeout: 1s")
	require.ErrorContains(t, err, "record_delivery_timeout")
}
