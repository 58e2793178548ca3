package redpanda

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

func TestKcatReadsRecordsAndPartitionsKeysAlike(t *testing.T) {
	t.Parallel()
	kcat, err := localserver.Kcat(t.Context())
	require.NoError(t, err)
	b := startBroker(t, open)
	b.createTopic("ours", 12, nil)
	b.createTopic("theirs", 12, nil)
	run := func(stdin string, args ...string) []string {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, kcat, append(args, "-q", "-b", b.address)...)
		cmd.Stdin = strings.NewReader(stdin)
		printed, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", printed)
		return strings.Fields(string(printed))
	}
	pairs := []string{"gone="}
	for i := range 30 {
		pairs = append(pairs, fmt.Sprintf(`{"_id":%d}=v%d`, i, i))
	}

	require.NoError(t, b.output("").WriteBatch(t.Context(), batchOf("ours", pairs...)))
	run(strings.Join(pairs, "\n")+"\n", "-P", "-t", "theirs", "-K=", "-Z", "-X", "partitioner=murmur2")

	var theirs []string
	for _, r := range b.read("theirs") {
		length := len(r.Value)
		if r.Value == nil {
			length = -1
		}
		theirs = append(theirs, fmt.Sprintf("%d|%s|%s|%d", r.Partition, r.Key, r.Value, length))
	}
	ours := run("", "-C", "-t", "ours", "-c", "31", "-f", `%p|%k|%s|%S\n`)
	assert.ElementsMatch(t, theirs, ours)
	assert.Regexp(t, `\|gone\|\|-1`, strings.Join(ours, " "), "an empty body is a tombstone")
}

func TestOnlyChosenMetadataBecomesHeaders(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	for _, fields := range []string{"", "metadata: {include_prefixes: [oper], include_patterns: ['^coll']}", "metadata: {include_prefixes: [schema]}"} {
		batch := batchOf("t", "=v")
		batch[0].MetaSetMut("operation", "insert")
		batch[0].MetaSetMut("collection", "orders")
		batch[0].MetaSetMut("schema", map[string]any{"type": "OBJECT"})
		require.NoError(t, b.output(fields).WriteBatch(t.Context(), batch))
	}
	records := b.read("t")
	assert.Nil(t, records[0].Key)
	assert.Empty(t, records[0].Headers)
	assert.Equal(t, []kgo.RecordHeader{{Key: "collection", Value: []byte("orders")}, {Key: "operation", Value: []byte("insert")}}, records[1].Headers)
	assert.Equal(t, []kgo.RecordHeader{{Key: "schema", Value: []byte(`{"type":"OBJECT"}`)}}, records[2].Headers)
}

func TestEachMessageOfABatchHasItsOwnHeaders(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	batch := batchOf("t", "a=1", "b=1", "c=1")
	batch[0].MetaSetMut("h1", "")
	batch[2].MetaSetMut("h2", "longer")
	batch[2].MetaSetMut("h1", int64(7))
	require.NoError(t, b.output("metadata: {include_prefixes: [h]}").WriteBatch(t.Context(), batch))
	records := b.read("t")
	assert.Equal(t, []kgo.RecordHeader{{Key: "h1", Value: []byte{}}}, records[0].Headers)
	assert.Empty(t, records[1].Headers)
	assert.Equal(t, []kgo.RecordHeader{{Key: "h1", Value: []byte("7")}, {Key: "h2", Value: []byte("longer")}}, records[2].Headers)
}

func TestOrderSurvivesLostConnections(t *testing.T) {
	t.Parallel()
	b := startFake(t)
	var requests atomic.Int32
	b.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		assert.EqualValues(t, -1, request.(*kmsg.ProduceRequest).Acks)
		if n := requests.Add(1); n == 2 || n == 9 {
			return nil, errors.New("connection lost"), true
		}
		return nil, nil, false
	})
	var pairs []string
	for i := range 200 {
		pairs = append(pairs, fmt.Sprintf("k=%0100d", i))
	}
	require.NoError(t, b.output("max_message_bytes: 1KiB\ncompression: zstd").WriteBatch(t.Context(), batchOf("t", pairs...)))
	assert.Equal(t, pairs, b.pairs())
	assert.Greater(t, requests.Load(), int32(9))
	first := b.read("t")[0]
	assert.GreaterOrEqual(t, first.ProducerID, int64(0), "the producer is idempotent")
	assert.EqualValues(t, kgo.CodecZstd, first.Attrs.CompressionType())
}

func TestRecordTooLargeHoldsBackItsKeyAlone(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	failed := failures(t, b.output("max_message_bytes: 1KiB"), batchOf("t", "a=1", "a="+strings.Repeat("x", 2000), "b=1", "a=3"))

	assert.ElementsMatch(t, []int{1, 3}, slices.Collect(maps.Keys(failed)))
	require.ErrorContains(t, failed[1], "a record of 2097 bytes for topic t is over max_message_bytes (1024): raise that")
	require.ErrorIs(t, failed[3], errBehind)
	assert.Equal(t, []string{"a=1", "b=1"}, b.pairs())
}

func TestLargestRecordThatWePassFitsFranzGo(t *testing.T) {
	t.Parallel()
	batch := batchOf("t", "="+strings.Repeat("x", 100_000-recordFraming-headerFraming-len("topict")))
	require.NoError(t, startBroker(t, open).output("max_message_bytes: 100kB\nmetadata: {include_prefixes: [topic]}").WriteBatch(t.Context(), batch))
}

func TestBrokerRefusalFailsLaterRecordsOfTheKey(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	b.createTopic("small", 1, map[string]string{"max.message.bytes": "500"})
	batch := append(batchOf("small", "a="+strings.Repeat("x", 900), "a="+strings.Repeat("y", 300)), batchOf("t", "a=1")...)
	failed := failures(t, b.output("max_message_bytes: 1KiB\ncompression: none"), batch)

	assert.ElementsMatch(t, []int{0, 1}, slices.Collect(maps.Keys(failed)))
	require.ErrorIs(t, failed[0], kerr.MessageTooLarge)
	require.ErrorContains(t, failed[0], "a record of 997 bytes: raise max.message.bytes of topic small")
	assert.Equal(t, []string{"a=1"}, b.pairs())
}

func TestMessageWithoutATopicFailsAlone(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	batch := append(batchOf("t", "a=1", "b=1"), batchOf("", "c=1")...)
	batch[0].MetaDelete("topic")
	failed := failures(t, b.output(""), batch)
	require.ErrorContains(t, failed[0], "topic: ")
	require.ErrorContains(t, failed[2], "topic: is empty")
	assert.Equal(t, []string{"b=1"}, b.pairs())
}

func TestTopicIsCreatedUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	require.NoError(t, b.output("").WriteBatch(t.Context(), batchOf("new", "a=1")))
	err := b.output("allow_auto_topic_creation: false").WriteBatch(t.Context(), batchOf("missing", "a=1"))
	require.ErrorContains(t, err, "topic missing does not exist: create it")
}

func TestShutdownDoesNotWaitForASilentBroker(t *testing.T) {
	t.Parallel()
	b := startFake(t)
	ctx, cancel := context.WithCancel(t.Context())
	b.ControlKey(int16(kmsg.Produce), func(kmsg.Request) (kmsg.Response, error, bool) {
		b.KeepControl()
		cancel()
		return nil, errors.New("connection lost"), true
	})
	require.ErrorIs(t, b.output("").WriteBatch(ctx, batchOf("t", "a=1")), context.Canceled)
}
