package gaps_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

func TestChangesFlowDuringACopy(t *testing.T) {
	for name, fields := range map[string]string{
		"interleaved first copy": `{collections: [orders, users], snapshot_order: interleaved, checkpoint_key: fresh}`,
		"added collection":       `{collections: [orders, users]}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := harness.NewDatabase(t, harness.OneMember)
			p := newPipeline(t, db, smallBatches, `{collections: [users], stream_snapshot: true}`)
			db.Fill("orders", 500, order)
			p.run()

			// The copy would take 20 s, if it did not speed up once a change is through.
			p.Set(fields)
			p.Sink.Decide(func(ctx context.Context, _ harness.Messages) harness.Verdict {
				harness.Delay(ctx, 400*time.Millisecond)
				return harness.Accept()
			})
			p.Start()
			p.Sink.WaitCount(1)
			db.Update("orders", `{"_id": {"$in": [0, 499]}}`, touch)
			db.Delete("orders", `{"_id": {"$in": [1, 498]}}`)
			p.Sink.WaitFor(func(m harness.Message) bool { return m.Operation() == "delete" })
			p.Sink.Decide(nil)
			p.settle()

			operations := p.Sink.Messages().Meta("operation")
			assert.Contains(t, operations[slices.Index(operations, "delete"):], "read")
			require.NoError(t, p.Replica.Diff("orders"))
		})
	}
}

func TestTheOplogRollsTwiceDuringASlowFirstCopy(t *testing.T) {
	for _, snapshotOrder := range []string{"before_stream", "interleaved"} {
		t.Run(snapshotOrder, func(t *testing.T) {
			s := newScene(t)
			s.Fill("orders", 300, order)
			p := s.pipeline(smallBatches, `{stream_snapshot: true, gap_repair: {changed_at: {orders: updatedAt}}}`, "snapshot_order: "+snapshotOrder)
			sink := p.closeValve()
			p.Start()
			sink.passUntil(t, func() bool { return len(p.Sink.Messages()) >= 30 })

			// The stream reads ahead by a few batches, so it needs more than that to fall behind.
			s.Update("orders", `{"_id": {"$lt": 150}}`, touch)
			s.RollOplog()
			sink.passUntil(t, func() bool { return len(p.Sink.Messages().Where("snapshot_reason", "gap")) >= 30 })
			s.Update("orders", `{"_id": {"$lt": 150}}`, touch)
			s.RollOplog()
			close(sink)

			// The last 150 changed long ago, so only a copy that skips nothing brings them.
			p.settle()
			require.NoError(t, p.Replica.Diff("orders"))
			assert.InDelta(t, 2, p.Metric("mongodb_cdc_gaps_total"), 0)
		})
	}
}

func TestARepairGoesOnAfterSIGKILL(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 100, order)
	p := s.pipeline(smallBatches, `stream_snapshot: true`)
	p.run()
	s.Update("orders", `{}`, touch)
	s.RollOplog()

	delivered := p.killMidCopy()
	assert.Equal(t, cdc.Gap, harness.Copies(&p.stored().State)[0].Reason)
	assert.Len(t, p.run().Where("snapshot_reason", "gap"), 100-delivered)
	require.NoError(t, p.Replica.Diff("orders"))
}
