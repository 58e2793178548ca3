package redpanda

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// logs is what an output has logged.
type logs struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logs) await(t *testing.T, pattern string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Regexp(c, pattern, l.String()) }, 30*time.Second, 50*time.Millisecond)
}

// loggedOutput has written a=1 to t, so its connections are open.
func (b broker) loggedOutput(fields ...string) (*output, *logs) {
	conf, err := spec().ParseYAML(fmt.Sprintf("seed_brokers: [%q]\ntopic: ${! @topic }\nkey: ${! @key }\n%s", b.address, strings.Join(fields, "\n")), nil)
	require.NoError(b.t, err)
	log := &logs{}
	out, err := newOutput(conf, service.NewLoggerFromSlog(slog.New(slog.NewTextHandler(log, nil))), nil)
	require.NoError(b.t, err)
	b.t.Cleanup(func() { assert.NoError(b.t, out.Close(context.Background())) })
	require.NoError(b.t, out.WriteBatch(b.t.Context(), batchOf("t", "a=1")))
	require.Empty(b.t, log.String(), "a healthy output is quiet")
	return out, log
}

// startWrite gives the result of a write that has 45 seconds.
func startWrite(t *testing.T, out *output, pairs ...string) <-chan error {
	result := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), 45*time.Second)
		defer cancel()
		result <- out.WriteBatch(ctx, batchOf("t", pairs...))
	}()
	return result
}

// proxiedListener makes the broker advertise its proxy.
type proxiedListener struct {
	net.Listener
	proxy net.Addr
}

func (l proxiedListener) Addr() net.Addr { return l.proxy }

func startProxiedBroker(t *testing.T) (fake, *harness.Proxy) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	proxy := harness.NewProxy(t, listener.Addr().String())
	address, err := net.ResolveTCPAddr("tcp", proxy.Address())
	require.NoError(t, err)
	return startFake(t, kfake.ListenFn(func(string, string) (net.Listener, error) { return proxiedListener{listener, address}, nil })), proxy
}

func TestWritesCarryOnInARecreatedTopic(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	out, log := b.loggedOutput()
	b.deleteTopic("t")
	b.createTopic("t", 1, nil)

	var writes []<-chan error
	var want []string
	for key := range 20 {
		pairs := []string{fmt.Sprint(key, "=1"), fmt.Sprint(key, "=2")}
		writes, want = append(writes, startWrite(t, out, pairs...)), append(want, pairs...)
	}
	for _, result := range writes {
		require.NoError(t, <-result)
	}
	assert.ElementsMatch(t, want, b.pairs())
	log.await(t, "Topic t was deleted.*backfill")
}

func TestDeletedTopicIsCreatedAgain(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	out, log := b.loggedOutput()
	b.deleteTopic("t")
	require.NoError(t, <-startWrite(t, out, "a=2", "a=3"))
	assert.Equal(t, []string{"a=2", "a=3"}, b.pairs())
	log.await(t, "Topic t was deleted")
}

func TestWriteOutlivesASilentConnection(t *testing.T) {
	t.Parallel()
	b, proxy := startProxiedBroker(t)
	// With the default, a metadata request that is under way times out just as the first warning is due.
	out, log := b.loggedOutput("timeout: 1s", "request_timeout_overhead: 15s")
	proxy.SilenceOpen()
	result := startWrite(t, out, "a=2")
	log.await(t, "A write to topic t has waited.*no broker has answered")
	require.NoError(t, <-result)
	assert.Equal(t, []string{"a=1", "a=2"}, b.pairs())
}

func TestLogNamesWhyABrokerKeepsRefusing(t *testing.T) {
	t.Parallel()
	b := startFake(t)
	out, log := b.loggedOutput()
	fault := b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.NotEnoughReplicas, Count: -1})
	result := startWrite(t, out, "a=2")
	log.await(t, "A write to topic t has waited.*NOT_ENOUGH_REPLICAS")
	fault.Remove()
	require.NoError(t, <-result)
	assert.Equal(t, []string{"a=1", "a=2"}, b.pairs())
}

func TestLogNamesABrokerThatIsAway(t *testing.T) {
	t.Parallel()
	b := startFake(t)
	out, log := b.loggedOutput()
	b.Close()
	startWrite(t, out, "a=2")
	log.await(t, "A write to topic t has waited.*connection refused")
}

func TestRefusedRecordFailsAlone(t *testing.T) {
	t.Parallel()
	b := startBroker(t, open)
	b.createTopic("small", 1, map[string]string{"max.message.bytes": "500"})
	out := b.output("compression: none")

	// These share the partition, and so record batches, with the refused record.
	var others sync.WaitGroup
	want := []string{"a=1", "big=1", "a=2", "b=1"}
	for key := range 20 {
		pair := fmt.Sprintf("%d=%0100d", key, 0)
		want = append(want, pair)
		others.Go(func() { assert.NoError(t, out.WriteBatch(t.Context(), batchOf("small", pair))) })
	}
	failed := failures(t, out, batchOf("small", "a=1", "big=1", "big="+strings.Repeat("x", 900), "a=2", "big=3", "b=1"))
	others.Wait()

	assert.ElementsMatch(t, []int{2, 4}, slices.Collect(maps.Keys(failed)))
	assert.Regexp(t, "^record refused: .*MESSAGE_TOO_LARGE", failed[2].Error())
	require.ErrorIs(t, failed[4], errBehind)
	var have []string
	for _, r := range b.read("small") {
		have = append(have, string(r.Key)+"="+string(r.Value))
	}
	assert.ElementsMatch(t, want, have)
	assert.Less(t, slices.Index(have, "a=1"), slices.Index(have, "a=2"))
}

// A fallback gives the error of a batch that failed whole to each of its messages.
func TestOnlyARefusedRecordIsCalledRefused(t *testing.T) {
	t.Parallel()
	b := startFake(t)
	b.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	out, big := b.output("max_message_bytes: 1KiB"), "big="+strings.Repeat("x", 2000)

	assert.Regexp(t, "^writing to topic t: TOPIC_AUTHORIZATION_FAILED", out.WriteBatch(t.Context(), batchOf("t", "a=1")))
	assert.Regexp(t, "^record refused: ", out.WriteBatch(t.Context(), batchOf("t", big)))
	assert.Regexp(t, "^all 2 records failed", out.WriteBatch(t.Context(), batchOf("t", big, "a=1")))
}
