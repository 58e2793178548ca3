package chaos_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// fault is one kind of trouble. It is over when inject returns, but the
// pipeline may still be recovering when the next one comes.
type fault struct {
	name   string
	weight int // the cheap ones are the more frequent
	inject func(*run)
}

var (
	stall  = fault{"sink stalls", 16, (*run).stallSink}
	outage = fault{"sink rejects all", 16, (*run).failSink}
	gap    = fault{"gap", 2, (*run).loseOplog}

	faults = []fault{
		stall, outage, gap,
		{"SIGKILL", 16, (*run).crash},
		{"SIGTERM", 3, (*run).restart},
		{"step-down", 5, func(r *run) { r.db.StepDown() }},
		{"command fails", 28, (*run).failCommand},
		{"connection closes", 12, (*run).closeConnection},
		{"backfill", 2, (*run).backfill},
	}
)

// plan picks n faults by weight, and every kind at least once if n allows.
func plan(random *rand.Rand, n int) []fault {
	var urn []fault
	for _, f := range faults {
		urn = append(urn, slices.Repeat([]fault{f}, f.weight)...)
	}
	picked := slices.Clone(faults)
	for len(picked) < n {
		picked = append(picked, urn[random.IntN(len(urn))])
	}
	random.Shuffle(len(picked), func(i, j int) { picked[i], picked[j] = picked[j], picked[i] })
	return picked[:n]
}

// stallSink lets batches pile up behind a blocked sink, and then go at once.
func (r *run) stallSink() {
	r.pipeline.Sink.Block()
	r.pipeline.Sink.WaitBlocked()
	awaitMore(r.t, "writes", &r.writer.writes, 30)
	r.pipeline.Sink.Release()
}

func (r *run) failSink() {
	r.sinkDown.Store(true)
	defer r.sinkDown.Store(false)
	awaitMore(r.t, "rejections", &r.rejected, 1+r.random.Int64N(3))
}

func (r *run) crash() {
	r.pipeline.Kill()
	r.pipeline.StartBinary()
}

func (r *run) restart() {
	r.pipeline.Stop()
	r.pipeline.StartBinary()
}

// failCommand fails the change stream or a lookup, with an error that the
// driver recovers from by itself or one that it passes on.
func (r *run) failCommand() {
	const hostUnreachable, unknownError, cursorNotFound, exceededTimeLimit, interrupted = 6, 8, 43, 262, 11601
	codes := []int{hostUnreachable, unknownError, cursorNotFound, exceededTimeLimit, interrupted}
	r.fail(harness.Failure{Code: codes[r.random.IntN(len(codes))]})
}

func (r *run) closeConnection() { r.fail(harness.Failure{CloseConnection: true}) }

// fail hits one or two commands. The second is often the attempt to recover.
func (r *run) fail(failure harness.Failure) {
	failure.Commands = [][]string{{"getMore"}, {"getMore", "aggregate"}, {"find"}}[r.random.IntN(3)]
	failure.Times = 1 + r.random.IntN(2)
	point := r.db.FailCommand(failure)
	defer point.Off()
	point.WaitHit()
	r.awaitMessages(1)
}

// loseOplog rolls the oplog past the stored position while the pipeline is down.
func (r *run) loseOplog() {
	// The input gives up, by design, after three repairs with no progress between them.
	awaitMore(r.t, "advances of the position", &r.watcher.advances, 2)
	r.pipeline.Kill()
	awaitMore(r.t, "writes", &r.writer.writes, 30)
	r.db.RollOplog()
	r.copying = true
	r.pipeline.StartBinary()
	harness.Eventually(r.t, func() error {
		if r.pipeline.Metric("mongodb_cdc_gaps_total") == 0 {
			return errors.New("the input has noticed no gap")
		}
		return nil
	})
}

// backfill makes the replica lose a group of documents, which only the
// backfill can give back.
func (r *run) backfill() {
	r.pipeline.Kill()
	collection, group := collections[r.random.IntN(len(collections))], r.random.Int64N(groups)
	r.pipeline.Replica.Forget(collection, func(doc bson.Raw) bool { return doc.Lookup("group").AsInt64() == group })
	r.backfills = append(r.backfills, fmt.Sprintf(`{id: b%d, collection: %s, filter: '{"group": %d}'}`, len(r.backfills), collection, group))
	r.pipeline.Setf("backfills: [%s]", strings.Join(r.backfills, ", "))
	r.copying = true
	r.pipeline.StartBinary()
}
