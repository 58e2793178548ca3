package gaps_test

import (
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// sweep returns, by document_key, the bodies that a sink holds who follows the
// sweep rule of docs/recovery.md and knows nothing but the messages.
func (p *pipeline) sweep(collection string) map[string]string {
	p.t.Helper()
	parse := func(text string) bson.Timestamp {
		seconds, increment := harness.Doc(p.t, `{"at":`+text+`}`).Lookup("at").Timestamp()
		return bson.Timestamp{T: seconds, I: increment}
	}
	rows, times := map[string]string{}, map[string]bson.Timestamp{}
	for _, m := range p.Sink.Messages().Where("collection", collection) {
		switch {
		case m.Operation() == "snapshot_end":
			if end := controlOf(p.t, m); end.Complete {
				started := parse(string(end.StartedAt))
				maps.DeleteFunc(rows, func(key, _ string) bool { return times[key].Before(started) })
			}
		case m.Operation() == "delete":
			delete(rows, m.Key())
		case m.Key() != "" && m.Meta["document_missing"] == "":
			rows[m.Key()], times[m.Key()] = m.Body, parse(m.Meta["operation_time"])
		}
	}
	return rows
}

// contentOf returns a collection in the form of sweep.
func contentOf(t *testing.T, db *harness.Database, collection string) map[string]string {
	t.Helper()
	var docs []bson.Raw
	cursor, err := db.Collection(collection).Find(t.Context(), bson.D{})
	require.NoError(t, err)
	require.NoError(t, cursor.All(t.Context(), &docs))
	rows := map[string]string{}
	for _, doc := range docs {
		body, err := bson.MarshalExtJSON(doc, true, false)
		require.NoError(t, err)
		rows[key(int(doc.Lookup("_id").Int32()))] = string(body)
	}
	return rows
}

func TestControlEventsDescribeTheGapAndItsRepair(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 5, order)
	p := s.pipeline(`{stream_snapshot: true, control_events: true}`)
	first := p.run()
	require.Equal(t, []string{"snapshot_start", "read", "snapshot_end"}, outline(first))
	assert.Equal(t, "initial", only(t, first, "snapshot_start").Reason)
	lostAt := p.stored().Position.Time()
	s.RollOplog()

	got := p.run()
	require.Equal(t, []string{"gap", "snapshot_start", "read", "snapshot_end"}, outline(got))
	gap, start := only(t, got, "gap"), only(t, got, "snapshot_start")
	assert.Equal(t, control{Operation: "gap", Database: s.Name(), Start: lostAt, End: gap.End, Action: "repair", RecoversDeletes: true}, gap)
	want := control{Operation: "snapshot_start", Database: s.Name(), Collection: "orders", Reason: "gap", Complete: true, StartedAt: start.StartedAt}
	assert.Equal(t, want, start)
	want.Operation = "snapshot_end"
	assert.Equal(t, want, only(t, got, "snapshot_end"))
	assert.JSONEq(t, got[1].Meta["operation_time"], string(start.StartedAt))
}

func TestASinkSweepsStaleRowsFromControlEventsAlone(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 150, order)
	s.Fill("dropped", 5, order)
	p := s.pipeline(smallBatches, forgetful, `{collections: [orders, dropped], stream_snapshot: true, control_events: true}`)
	p.run()
	s.Delete("orders", `{"_id": {"$in": [0, 1, 75, 149]}}`)
	s.Run(`{"drop": "dropped"}`)
	s.RollOplog()

	// The repair meets writes on both sides of its scan, and a crash.
	p.Sink.BlockAfter(len(p.Sink.Messages()) + 50)
	p.StartBinary()
	p.Sink.WaitBlocked()
	s.Insert("orders", order(-1), order(0), order(150))
	s.Update("orders", `{"_id": {"$in": [5, 140]}}`, touch)
	s.Delete("orders", `{"_id": {"$in": [6, 141]}}`)
	p.Kill()
	p.Sink.Release()
	p.run()

	assert.Equal(t, contentOf(t, s.Database, "orders"), p.sweep("orders"))
	assert.Empty(t, p.sweep("dropped"))
	assert.Contains(t, p.Replica.Keys("orders"), key(75), "no delete names it")
}

func TestACollectionAddedLaterIsCopiedEachTimeItIsAdded(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Fill("orders", 3, order)
	db.Fill("users", 3, order)
	p := newPipeline(t, db, `{stream_snapshot: true, control_events: true}`)
	p.run()

	p.Set(`collections: [orders, users]`)
	got := p.run()
	assert.Equal(t, keys(0, 1, 2), keysOf(got, "read"))
	assert.Equal(t, got, got.Where("collection", "users").Where("snapshot_reason", "initial"))

	p.Set(`collections: [orders]`)
	db.Delete("users", `{"_id": 0}`)
	db.Update("users", `{"_id": 1}`, touch)
	assert.Empty(t, p.run())

	p.Set(`collections: [orders, users]`)
	assert.Equal(t, keys(1, 2), keysOf(p.run(), "read"))
	assert.Equal(t, contentOf(t, db, "users"), p.sweep("users"))
}
