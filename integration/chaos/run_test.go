package chaos_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// Only the first has changed_at, so a repair reads the second in full.
var collections = []string{"orders", "customers"}

// The small batches make many of them overlap, and the small buffer has a short
// backlog read in slices. The margin covers a write that is retried through an
// election. The sink gets no control events, and lists no keys.
const inputFields = `
collections: [orders, customers]
ordering: %s
lease: %v
stream_snapshot: true
snapshot_parallelism: 2
read_batch_size: 4
buffer_bytes: 256KiB
read_max_wait: 100ms
checkpoint_interval: 50ms
gap_repair:
  changed_at: {orders: changed_at}
  margin: 30s
`

// run is one pipeline's life under faults.
type run struct {
	t        *testing.T
	seed     uint64
	random   *rand.Rand // for the faults
	db       *harness.Database
	pipeline *harness.Pipeline
	spare    *harness.Pipeline // a second instance, stopped between faults
	writer   *writer
	watcher  *watcher
	proxies  []*harness.Proxy // between the pipeline and each member

	sinkDown  atomic.Bool  // the sink rejects everything
	rejected  atomic.Int64 // batches with a rejection
	copying   bool         // a copy may still owe the replica documents
	backfills []string     // in YAML
	tally     map[string]tally
}

type tally struct {
	count int
	spent time.Duration
}

func startRun(t *testing.T, ordering string, lease time.Duration) *run {
	seed := *seedFlag
	if seed == 0 {
		seed = rand.Uint64()
	}
	t.Logf("seed %d", seed)
	db := harness.NewDatabase(t, deployment)
	proxies, url := db.ProxyMembers()
	r := &run{
		t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), db: db, proxies: proxies,
		writer: newWriter(db, rand.New(rand.NewPCG(seed, 1))), tally: map[string]tally{},
	}

	r.pipeline = db.Pipeline(fmt.Sprintf(inputFields, ordering, lease))
	r.pipeline.Setf(`{url: %q}`, url+"&connectTimeoutMS=3000") // a frozen server is left in 8 s, not 15
	r.pipeline.MaxInFlight = 16
	r.pipeline.Sink.Decide(r.unreliableSink(rand.New(rand.NewPCG(seed, 2))))
	r.spare = r.pipeline.Twin()
	r.watcher = watchPosition(t, r.pipeline.CheckpointFile(), func() int { return r.logged("Replaying from") })
	t.Cleanup(r.summarise)
	r.pipeline.StartBinary()
	return r
}

// round injects the faults under writes, lets the pipeline catch up, and
// returns how the replica then differs from the source.
func (r *run) round(faults []fault) error {
	losses := r.logged("Lost the lease")
	stopWrites := r.writer.start(r.t)
	defer stopWrites()
	for _, f := range faults {
		r.timed(f.name, func() {
			f.inject(r)
			// The next fault comes at any point of the recovery from this one.
			awaitMore(r.t, "writes", &r.writer.writes, r.random.Int64N(30))
			r.awaitMessages(r.random.IntN(10))
		})
		require.NoError(r.t, r.watcher.err())
	}
	stopWrites()

	var diff error
	r.timed("(comparison)", func() {
		r.pipeline.WaitCaughtUp()
		// After a lost lease, a replay may still be to come.
		if r.copying || r.logged("Lost the lease") > losses {
			r.pipeline.Replica.WaitEqual(collections...)
			r.copying = false
		}
		diff = r.pipeline.Replica.Diff(collections...)
	})
	require.NoError(r.t, r.watcher.err())
	return diff
}

func (r *run) awaitMessages(n int) {
	r.pipeline.Sink.WaitCount(len(r.pipeline.Sink.Messages()) + n)
}

// unreliableSink delays every batch, and rejects some in whole or in part.
func (r *run) unreliableSink(random *rand.Rand) harness.Policy {
	var mu sync.Mutex // guards random
	return func(ctx context.Context, batch harness.Messages) harness.Verdict {
		mu.Lock()
		delay, luck, victim := time.Duration(random.ExpFloat64()*float64(4*time.Millisecond)), random.IntN(100), random.IntN(len(batch))
		mu.Unlock()
		harness.Delay(ctx, delay)
		switch {
		case luck < 4 || r.sinkDown.Load():
			r.rejected.Add(1)
			return harness.RejectBatch()
		case luck < 10:
			r.rejected.Add(1)
			return harness.Reject(victim)
		default:
			return harness.Accept()
		}
	}
}

func (r *run) timed(name string, do func()) {
	start := time.Now()
	do()
	r.tally[name] = tally{count: r.tally[name].count + 1, spent: r.tally[name].spent + time.Since(start)}
}

func (r *run) summarise() {
	var s strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r.tally)) {
		fmt.Fprintf(&s, "%-22s %5d in %v\n", name, r.tally[name].count, r.tally[name].spent.Round(time.Millisecond))
	}
	sink := r.pipeline.Sink
	repaired := sink.Messages().Where("snapshot_reason", "gap")
	fmt.Fprintf(&s, "%d writes, with %d transactions\n", r.writer.writes.Load(), r.writer.transactions.Load())
	fmt.Fprintf(&s, "%d messages in %d batches, %d batches rejected in whole or in part, up to %d in flight\n",
		len(sink.Messages()), len(sink.Batches()), r.rejected.Load(), sink.PeakInFlight())
	fmt.Fprintf(&s, "repairs read %d documents and recovered %d deletes, backfills read %d documents\n",
		len(repaired.Where("operation", "read")), len(repaired.Where("operation", "delete")),
		len(sink.Messages().Where("snapshot_reason", "backfill")))
	fmt.Fprintf(&s, "the lease was taken %d times and lost %d times, with %d replays\n", r.logged("Took the lease"), r.logged("Lost the lease"), r.logged("Replaying from"))
	fmt.Fprintf(&s, "the stored position was seen to advance %d times", r.watcher.advances.Load())
	r.t.Logf("seed %d:\n%s", r.seed, s.String())
	assert.NoError(r.t, r.watcher.err())
}
