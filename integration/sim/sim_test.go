package sim_test

import (
	"flag"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/engine"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first run; 0 picks one")
	runs      = flag.Uint64("runs", 4000, "how many runs to make, with consecutive seeds")
	faults    = flag.Int("faults", 0, "go on until this many faults have struck")
	tracing   = flag.Bool("trace", false, "print what happens in each run")
)

func setupOf(seed uint64) setup { return randomSetup(rand.New(rand.NewPCG(seed, 0))) }

func TestSimulation(t *testing.T) {
	first := *firstSeed
	if first == 0 {
		first = rand.Uint64() >> 1
	}
	var trace func(string)
	if *tracing {
		trace = func(line string) { t.Log(line) }
	}
	var (
		next    atomic.Uint64
		mu      sync.Mutex
		struck  = map[string]int{}
		total   int
		workers sync.WaitGroup
	)
	began := time.Now()
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for more := *faults > 0; !t.Failed(); {
				run := next.Add(1)
				if run > *runs && !more {
					return
				}
				seed := first + run - 1
				w, err := simulate(seed, setupOf(seed), trace)
				if err != nil {
					t.Errorf("run %d failed after %v: %v\n%+v\nTo replay it: make simulate SEED=%d RUNS=1 FAULTS=0 TRACE=true", run, time.Since(began), err, w.setup, seed)
				}
				mu.Lock()
				for name, count := range w.faults {
					struck[name] += count
					total += count
				}
				more = total < *faults
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	for _, name := range slices.Sorted(maps.Keys(struck)) {
		t.Logf("%9d %s", struck[name], name)
	}
	t.Logf("%9d faults in all, from seed %d, in %v", total, first, time.Since(began).Round(time.Second))
}

func TestASeedReplaysARunExactly(t *testing.T) {
	for seed := range uint64(20) {
		var traces [2][]string
		for i := range traces {
			_, err := simulate(seed, setupOf(seed), func(line string) { traces[i] = append(traces[i], line) })
			require.NoError(t, err, "seed %d", seed)
		}
		require.NotEmpty(t, traces[0])
		require.Equal(t, traces[0], traces[1], "seed %d", seed)
	}
}

func TestTheSameWritesEndAlikeUnderEveryOption(t *testing.T) {
	for seed := range uint64(20) {
		var want []map[string]string
		for _, ordering := range []engine.Ordering{engine.OrderByDocument, engine.OrderStrictly, engine.OrderNone} {
			for _, order := range []engine.SnapshotOrder{engine.BeforeStream, engine.Interleaved} {
				for _, parallelism := range []int{1, 3} {
					s := setupOf(seed)
					s.sink, s.operates, s.keyBytes, s.onDrop = appliesAll, false, 1<<30, engine.DeleteRows
					s.snapshotOrder, s.parallelism = order, parallelism
					w, err := simulate(seed, s.ordered(ordering), nil)
					require.NoError(t, err, "seed %d, %+v", seed, w.setup)

					var got []map[string]string
					for _, name := range capturedNames {
						got = append(got, w.replica(name))
					}
					if want == nil {
						want = got
					}
					require.Equal(t, want, got, "seed %d, %+v", seed, w.setup)
				}
			}
		}
	}
}
