package redpanda

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// broker is a Kafka on loopback, with a topic t of one partition.
type broker struct {
	*kfake.Cluster
	t *testing.T
}

func startBroker(t *testing.T, opts ...kfake.Opt) broker {
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return broker{cluster, t}
}

func build(t *testing.T, seeds, fields string) (*output, error) {
	conf, err := spec().ParseYAML(fmt.Sprintf("seed_brokers: [%q]\ntopic: ${! @topic.not_null() }\nkey: ${! @key }\n%s", seeds, fields), nil)
	require.NoError(t, err)
	return newOutput(conf, service.MockResources().Logger(), nil)
}

// output is not connected yet.
func (b broker) output(fields string) *output {
	out, err := build(b.t, strings.Join(b.ListenAddrs(), ","), fields)
	require.NoError(b.t, err)
	b.t.Cleanup(func() { assert.NoError(b.t, out.Close(context.Background())) })
	return out
}

// read returns every record of a topic.
func (b broker) read(topic string) (records []*kgo.Record) {
	total := 0
	for _, partition := range b.PartitionInfos(topic) {
		total += int(partition.HighWatermark)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(b.ListenAddrs()...), kgo.ConsumeTopics(topic))
	require.NoError(b.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	for len(records) < total {
		fetches := client.PollFetches(ctx)
		require.NoError(b.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// pairs returns every record of t as key=value.
func (b broker) pairs() (pairs []string) {
	for _, r := range b.read("t") {
		pairs = append(pairs, string(r.Key)+"="+string(r.Value))
	}
	return pairs
}

// batchOf makes a message for a topic from each key=value.
func batchOf(topic string, pairs ...string) (batch service.MessageBatch) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		msg := service.NewMessage([]byte(value))
		msg.MetaSetMut("topic", topic)
		msg.MetaSetMut("key", key)
		batch = append(batch, msg)
	}
	return batch
}

// failures writes a batch that must fail, and returns the errors by index.
func failures(t *testing.T, out *output, batch service.MessageBatch) map[int]error {
	index, failed := batch.Index(), map[int]error{}
	batchErr, ok := errors.AsType[*service.BatchError](out.WriteBatch(t.Context(), batch))
	require.True(t, ok, "the write must fail with a batch error")
	batchErr.WalkMessagesIndexedBy(index, func(i int, _ *service.Message, err error) bool {
		if err != nil {
			failed[i] = err
		}
		return true
	})
	return failed
}
