// Package chaos_test runs the real binary on three members, under random
// writes and random faults, and checks the delivery promise.
//
// The seed fixes the writes and the order of the faults, but not how they fall
// in time. To repeat a run, give -seed and -faults.
package chaos_test

import (
	"flag"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

var (
	faultCount = flag.Int("faults", 30, "how many faults to inject")
	seedFlag   = flag.Uint64("seed", 1, "the seed, or 0 for a new one")
)

// Both tests use it, one after the other.
var deployment = localserver.Options{Topology: localserver.ThreeMembers, TinyOplog: true}

// A round is some faults under writes, and then a comparison with the source.
// Comparing only at the end would let each repair hide the damage before it.
const faultsPerRound = 10

func TestMain(m *testing.M) { harness.Main(m) }

func TestConvergesUnderFaults(t *testing.T) {
	r := startRun(t, "document", 800*time.Millisecond)
	for round := range slices.Chunk(plan(r.random, *faultCount), faultsPerRound) {
		require.NoError(t, r.round(round))
	}
	r.pipeline.Stop()
	require.Greater(t, r.pipeline.Sink.PeakInFlight(), 1, "batches never overlapped, so their order was not tested")
}

// The same writes, sink and check must catch an input that does not keep order.
// One round nearly always does.
func TestDivergesWithoutOrdering(t *testing.T) {
	r := startRun(t, "none", time.Minute)
	for range 20 {
		if err := r.round(slices.Repeat([]fault{stall, outage}, faultsPerRound/2)); err != nil {
			t.Log("as it should, the replica differs:", err)
			return
		}
	}
	t.Fatal("the replica converged with ordering: none, so the chaos test proves nothing about order")
}
