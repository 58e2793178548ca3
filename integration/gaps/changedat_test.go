package gaps_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

const changedAt = `{stream_snapshot: true, gap_repair: {changed_at: {"*": updatedAt}}}`

func TestARepairSkipsOnlyDatesBeforeTheGapAndItsMargin(t *testing.T) {
	s := newScene(t)
	names := []string{"orders", "nested", "undated"}
	for _, name := range names {
		s.Insert(name, order(0))
	}
	// No stream_snapshot: changed_at alone asks for a repair.
	p := s.pipeline(`{collections: [orders, nested, undated], control_events: true, gap_repair: {margin: 1h, changed_at: {orders: updatedAt, nested: meta.at}}}`)
	p.run()

	edge := p.stored().Position.Time().Add(-time.Hour)
	skipped := map[string][]any{
		"orders": {longAgo, edge.Add(-time.Millisecond), time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC)},
		"nested": {bson.M{"at": longAgo}},
	}
	read := map[string][]any{
		"orders": {
			edge, time.Now(), time.Now().AddDate(10, 0, 0),
			nil, "2020-01-01T00:00:00Z", longAgo.UnixMilli(), bson.Timestamp{T: 1}, bson.M{"at": longAgo},
			bson.A{}, bson.A{longAgo}, bson.A{longAgo, time.Now()},
		},
		"nested": {bson.M{"at": time.Now()}, bson.M{}, longAgo, bson.M{"at": bson.A{longAgo}}, bson.A{bson.M{"at": longAgo}, bson.M{"at": time.Now()}}},
	}
	want := map[string][]string{"nested": keys(0), "undated": keys(0)}
	for name, field := range map[string]string{"orders": "updatedAt", "nested": "meta"} {
		for i, value := range skipped[name] {
			s.Insert(name, bson.M{"_id": -1 - i, field: value})
		}
		for i, value := range read[name] {
			s.Insert(name, bson.M{"_id": 1 + i, field: value})
			want[name] = append(want[name], key(1+i))
		}
		s.Insert(name, `{"_id": 100}`)
		want[name] = append(want[name], key(100))
	}
	s.RollOplog()

	got := p.run()
	for _, name := range names {
		assert.Equal(t, want[name], keysOf(got.Where("collection", name), "read"), name)
		assert.Equal(t, name == "undated", only(t, got.Where("collection", name), "snapshot_end").Complete, name)
	}
}

func TestARepairSkipsNothingInACollectionThatWasReplaced(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 3, order)
	s.Fill("users", 3, order)
	p := s.pipeline(changedAt, `{collections: [orders, users, later]}`)
	p.run()
	s.Fill("restored", 5, order)
	s.Admin(fmt.Sprintf(`{"renameCollection": "%[1]s.restored", "to": "%[1]s.orders", "dropTarget": true}`, s.Name()))
	s.Fill("later", 2, order)
	s.RollOplog()

	got := p.run()
	assert.Len(t, got.Where("collection", "orders"), 5)
	assert.Len(t, got.Where("collection", "later"), 2)
	assert.Empty(t, got.Where("collection", "users"))

	s.RollOplog()
	assert.Empty(t, p.run(), "the next repair knows the new collections")
}

func TestARepairSkipsNothingWhileTheFirstCopyIsUnfinished(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 100, order)
	p := s.pipeline(changedAt, smallBatches)
	p.killMidCopy()
	s.RollOplog()

	assert.Len(t, p.run().Where("snapshot_reason", "gap"), 100)
	require.NoError(t, p.Replica.Diff("orders"))
}

func TestASecondGapDuringARepairKeepsTheEarlierStart(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 200, order)
	p := s.pipeline(smallBatches, `{stream_snapshot: true, gap_repair: {margin: 0s, changed_at: {orders: updatedAt}}}`)
	p.run()
	firstStart := p.stored().Position.Time()
	s.Update("orders", `{"_id": {"$gte": 100}}`, bson.M{"$set": bson.M{"updatedAt": firstStart}})
	s.RollOplog()
	harness.Eventually(t, func() error {
		if int64(s.Now().T) <= firstStart.Unix() {
			return errors.New("the second gap would start in the same second")
		}
		return nil
	})

	p.killMidCopy()
	require.True(t, p.stored().Position.Time().After(firstStart))
	// One that the repair had skipped, and one that it had read.
	s.Update("orders", `{"_id": {"$in": [0, 100]}}`, touch)
	s.RollOplog()

	assert.Len(t, p.run(), 101)
	require.NoError(t, p.Replica.Diff("orders"))
}

func TestABareTokenVouchesForNoCollectionUntilTheStreamHasRun(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 3, order)
	lostAtOnce, resumedFirst := s.pipeline(changedAt), s.pipeline(changedAt)
	earlier := s.pipeline()
	earlier.run()
	token := fmt.Sprintf(`{"_data": %q}`, earlier.stored().Position)
	lostAtOnce.SetCheckpoint(token)
	resumedFirst.SetCheckpoint(token)
	require.Empty(t, resumedFirst.run())
	s.Update("orders", `{"_id": 1}`, touch)
	s.RollOplog()

	assert.Equal(t, keys(0, 1, 2), keysOf(lostAtOnce.run(), "read"))
	assert.Equal(t, keys(1), keysOf(resumedFirst.run(), "read"))
}
