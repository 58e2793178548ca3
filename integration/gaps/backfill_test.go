package gaps_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// withOrders returns a parallel test's pipeline on a server that loses no oplog.
func withOrders(t *testing.T, n int, fields ...string) (*harness.Database, *pipeline) {
	t.Helper()
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	generate(db, n)
	return db, newPipeline(t, db, fields...)
}

// generate has the server make order(0) to order(n-1), which is far quicker.
func generate(db *harness.Database, n int) {
	db.Insert("seed", `{}`)
	db.Run(fmt.Sprintf(`{"aggregate": "seed", "cursor": {}, "pipeline": [
		{"$project": {"n": {"$range": [0, %d]}}}, {"$unwind": "$n"},
		{"$project": {"_id": "$n", "updatedAt": {"$date": %q}}}, {"$out": "orders"}]}`, n, longAgo.Format(time.RFC3339)))
}

func TestABackfillRunsOnceForEachID(t *testing.T) {
	_, p := withOrders(t, 5, `{control_events: true, backfills: [{id: low, collection: orders, filter: '{"_id": {"$lt": 2}}'}]}`)
	got := p.run()
	assert.Equal(t, keys(0, 1), keysOf(got.Where("snapshot_reason", "backfill"), "read"))
	end := only(t, got, "snapshot_end")
	assert.Equal(t, []any{"backfill", "low", false}, []any{end.Reason, end.Backfill, end.Complete})

	p.Set(`backfills: null`)
	assert.Empty(t, p.run())

	p.Set(`backfills: [{id: low, collection: orders, filter: '{"_id": {"$lt": 4}}'}, {id: all, collection: orders}]`)
	got = p.run()
	assert.Equal(t, keys(0, 1, 2, 3, 4), keysOf(got, "read"), "a finished id is remembered, whatever its filter")
	assert.True(t, only(t, got, "snapshot_end").Complete)
}

func TestABadFilterIsRefusedBeforeAnyMessage(t *testing.T) {
	_, p := withOrders(t, 5, `{stream_snapshot: true, backfills: [{id: bad, collection: orders, filter: '{status: "open"}'}]}`)
	require.ErrorContains(t, p.Launch(), `the filter of "bad" is not a JSON object`)

	p.Set(`backfills: [{id: bad, collection: orders, filter: '{"status": {"$inn": ["open"]}}'}]`)
	require.NoError(t, p.Launch())
	p.WaitLog("level=ERROR", "field backfills: cannot run the filter", "bad", "$inn")
	require.Error(t, p.Ready())
	p.Stop()
	assert.Empty(t, p.Sink.Messages())
	assert.NoFileExists(t, p.CheckpointFile())
}

func TestABackfillGoesOnAfterSIGKILL(t *testing.T) {
	_, p := withOrders(t, 200, smallBatches, `backfills: [{id: even, collection: orders, filter: '{"_id": {"$mod": [2, 0]}}'}]`)
	delivered := p.killMidCopy()
	rest := p.run()
	require.Len(t, rest, 100-delivered)
	assert.Equal(t, key(2*delivered), rest[0].Key())
}

func TestAnUnfinishedBackfillStartsAgainIfItsFilterIsEdited(t *testing.T) {
	_, p := withOrders(t, 200, smallBatches, `backfills: [{id: some, collection: orders, filter: '{"_id": {"$mod": [2, 0]}}'}]`)
	p.killMidCopy()
	p.Set(`backfills: [{id: some, collection: orders, filter: '{"_id": {"$in": [1, 199]}}'}]`)
	assert.Equal(t, keys(1, 199), keysOf(p.run(), "read"))
}

// A million documents matter because they take the server many turns to pass
// over. Here 120,000 do, as each find is stalled. That also makes the copy last
// the ten seconds after which it logs its progress.
func TestAFilterThatMatchesNothingHoldsUpNeitherCopyNorStream(t *testing.T) {
	const documents = 120_000
	db, p := withOrders(t, documents, `{control_events: true, backfills: [{id: none, collection: orders, filter: '{"status": "lost"}'}]}`)
	db.FailCommand(harness.Failure{Commands: []string{"find"}, Stall: 1100 * time.Millisecond})
	p.Start()

	// How many changes the sink had when each step of the copy was seen stored.
	changesAt := map[int64]int{}
	written := 0
	harness.Eventually(t, func() error {
		written++
		db.Insert("orders", order(-written))
		copies := harness.Copies(&p.stored().State)
		if len(copies) == 0 {
			return nil
		}
		changesAt[copies[0].Done] = len(keysOf(p.Sink.Messages(), "insert"))
		return fmt.Errorf("the copy has passed %d documents", copies[0].Done)
	})
	assert.GreaterOrEqual(t, len(changesAt), 3, "the copy stores its progress: %v", changesAt)
	assert.GreaterOrEqual(t, len(slices.Compact(slices.Sorted(maps.Values(changesAt)))), 3, "changes arrive all along: %v", changesAt)

	got := p.WaitCaughtUp()
	assert.Len(t, keysOf(got, "insert"), written)
	assert.Empty(t, keysOf(got, "read"))
	assert.Regexp(t, `Copying collection \S+ \(backfill \S+\): [1-9]\d+ of about 120\d{3} documents, [1-9]\d* a second, \w+s left`, p.Logs())
	assert.GreaterOrEqual(t, p.Metric("mongodb_cdc_snapshot_documents_done", `collection="orders"`), float64(documents))
}
