package gaps_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// waitRefused waits until the input has refused to connect at least twice more.
func (p *pipeline) waitRefused() {
	p.t.Helper()
	p.waitMetric(3, "mongodb_cdc_errors_total", `kind="lost_position"`)
	require.Error(p.t, p.Ready())
}

func TestFailKeepsTheCheckpointAndDeliversNothing(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 3, order)
	p := s.pipeline()
	p.run()
	before, _ := p.Checkpoint()
	lostAt := p.stored().Position.Time().Format(time.RFC3339)
	s.Insert("orders", order(3))
	s.RollOplog()
	s.Insert("orders", order(4))

	require.NoError(t, p.Launch())
	p.waitRefused()
	p.Stop()
	p.WaitLog("level=ERROR", "has left the oplog", "the changes of "+lostAt+" to ", "mongodb_cdc_checkpoint", "checkpoints",
		"stream_snapshot: true", "gap_repair", "on_unresumable_position: reset", "mongocdc checkpoint reset")
	assert.GreaterOrEqual(t, strings.Count(p.Logs(), "has left the oplog"), 2, "at every reconnect")
	assert.Empty(t, p.Sink.Messages())
	after, _ := p.Checkpoint()
	assert.Equal(t, before, after)

	p.Set(`stream_snapshot: true`)
	assert.Len(t, p.run().Where("snapshot_reason", "gap"), 5, "the first way out that the error names")
	require.NoError(t, p.Replica.Diff("orders"))
}

func TestResetSkipsTheGapAndABackfillRepairsItByHand(t *testing.T) {
	s := newScene(t)
	p := s.pipeline(`{on_unresumable_position: reset, control_events: true}`)
	p.Start()
	s.Fill("orders", 5, order)
	p.settle()
	p.Stop()
	lostAt := p.stored().Position.Time()
	s.Update("orders", `{"_id": 1}`, touch)
	s.Delete("orders", `{"_id": 2}`)
	s.RollOplog()

	p.Start()
	s.Insert("orders", order(5))
	p.settle()
	got := p.Sink.Messages()[5:]
	require.Equal(t, []string{"gap", "insert"}, got.Meta("operation"))
	gap := controlOf(t, got[0])
	assert.Equal(t, control{Operation: "gap", Database: s.Name(), Start: lostAt, End: gap.End, Action: "reset"}, gap)
	assert.WithinRange(t, gap.End, lostAt, time.Now())
	p.WaitLog("level=WARN", lostAt.Format(time.RFC3339)+" to "+gap.End.Format(time.RFC3339), "are skipped")
	assert.InDelta(t, 1, p.Metric("mongodb_cdc_gaps_total", `action="reset"`), 0)
	p.Stop()

	p.Setf(`backfills: [{id: changed, collection: orders, filter: '{"updatedAt": {"$gte": {"$date": %q}}}'}]`, gap.Start.Add(-5*time.Minute).Format(time.RFC3339))
	assert.Equal(t, keys(1), keysOf(p.run(), "read"))
	assert.Contains(t, p.sweep("orders"), key(2), "a filtered copy cannot tell what has gone")

	p.Set(`backfills: [{id: everything, collection: orders}]`)
	p.run()
	assert.Equal(t, contentOf(t, s.Database, "orders"), p.sweep("orders"))
}

func TestARepairCopiesAgainAndCarriesOn(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 5, order)
	p := s.pipeline(`{stream_snapshot: true, on_unresumable_position: reset, collections: [orders, absent], collection_patterns: ["events_.*"]}`)
	p.run()
	s.Update("orders", `{"_id": 1}`, touch)
	s.Insert("orders", order(5))
	s.Insert("events_new", order(0))
	s.RollOplog()

	p.Start()
	p.settle()
	assert.Len(t, p.Sink.Messages().Where("snapshot_reason", "gap"), 7)
	s.Delete("orders", `{"_id": 2}`)
	p.WaitConverged("orders", "events_new")
	p.WaitLog("level=WARN", "are repaired by a copy, and by a sweep for their deletes")
	p.WaitLog("Copied collection", "orders", "(gap): 6 of about 6 documents")
	assert.InDelta(t, 1, p.Metric("mongodb_cdc_gaps_total", `action="repair"`), 0)
	p.Stop()
	assert.Empty(t, p.run(), "a finished repair is not repeated")
}

// pastReadAhead is more changes than a stream with smallBatches holds in all its stages.
const pastReadAhead = 1000

// outrun leaves a running stream far behind a blocked sink, and rolls the oplog.
func (s *scene) outrun(p *pipeline) {
	s.t.Helper()
	// Slices would have read all of it before the roll.
	p.Set(`max_cursors: 1`)
	p.Start()
	p.Sink.Block()
	s.Fill("orders", pastReadAhead, order)
	// The server may hold all of one insert command, but not the next.
	s.Insert("orders", order(pastReadAhead))
	p.Sink.WaitBlocked()
	s.RollOplog()
	p.Sink.Release()
}

func TestAPositionLostWhileRunningIsRepaired(t *testing.T) {
	s := newScene(t)
	p := s.pipeline(smallBatches, `{stream_snapshot: true, control_events: true}`)
	s.outrun(p)
	p.WaitConverged("orders")
	p.settle()
	assert.Equal(t, []string{"insert", "gap", "snapshot_start", "read", "snapshot_end"}, outline(p.Sink.Messages()))
}

func TestAPositionLostWhileRunningFails(t *testing.T) {
	s := newScene(t)
	p := s.pipeline(smallBatches)
	s.outrun(p)
	p.waitRefused()
	p.WaitLog("has left the oplog", "nothing is delivered")
	p.Stop()

	got := p.Sink.Messages()
	require.LessOrEqual(t, len(got), pastReadAhead)
	for i, m := range got {
		require.Equal(t, key(i), m.Key(), "nothing past the gap is delivered")
	}
	assert.Equal(t, got[len(got)-1].Meta["event_id"], p.stored().LastEvent.ID)
}

func TestRepairsStopAfterThreeInARow(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.TinyOplog)
	db.Fill("orders", 5, order)
	p := newPipeline(t, db, `stream_snapshot: true`)
	p.runBinary()
	// Any write, even a no-op, would let the stream move before the first read.
	db.Admin(`{"setParameter": 1, "writePeriodicNoops": false}`)
	db.Update("orders", `{}`, touch)

	p.Sink.Decide(func(context.Context, harness.Messages) harness.Verdict { return harness.RejectBatch() })
	for attempt := 1; p.stored().Repairs < engine.MostRepairs; attempt++ {
		require.Less(t, attempt, 10, "the server's own writes keep moving the position")
		db.RollOplog()
		offered := len(p.Sink.Batches())
		p.Start()
		p.waitStored("with a repair under way", func(c *checkpoint.Checkpoint) bool {
			return len(harness.Copies(&c.State)) > 0 && len(p.Sink.Batches()) > offered
		})
		p.Stop()
	}
	p.Sink.Decide(nil)
	before, _ := p.Checkpoint()
	db.RollOplog()

	require.NoError(t, p.Launch())
	p.waitRefused()
	p.Stop()
	p.WaitLog("level=ERROR", "Repairs have stopped: 3 in a row", "replSetResizeOplog", "mongocdc checkpoint accept")
	assert.Len(t, p.Sink.Messages(), 5)
	after, _ := p.Checkpoint()
	require.Equal(t, before, after)

	assert.Contains(t, p.command("accept"), "Repairs are allowed again")
	p.Start()
	db.Insert("orders", order(5))
	p.settle()
	require.NoError(t, p.Replica.Diff("orders"))
	assert.Zero(t, p.stored().Repairs, "the stream has moved")
}
