package topology_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// change updates or replaces one document, in a way that may alter its shard key.
func change(t *testing.T, db *harness.Database, filter, to string) {
	t.Helper()
	if !strings.HasPrefix(to, `{"$`) {
		db.Replace("c", filter, to)
		return
	}
	result, err := db.Collection("c").UpdateOne(t.Context(), harness.Doc(t, filter), harness.Doc(t, to))
	require.NoError(t, err)
	require.NotZero(t, result.MatchedCount, filter)
}

// wholeDocumentModes lists the modes that spell out a change of shard key.
func wholeDocumentModes(db *harness.Database) []string {
	if db.Server.AtLeast(6, 0) {
		return []string{"update_lookup", "pre_and_post_images"}
	}
	return []string{"update_lookup"}
}

func TestAChangeOfShardKey(t *testing.T) {
	db := newByZone(t)
	moves := []struct {
		from, to  int
		operation string
	}{
		{1, 2, "update"}, {1, 2, "replace"},
		{1, 100, "update"}, {1, 100, "replace"},
		{100, 1, "update"}, {100, 1, "replace"},
	}
	db.Fill("c", len(moves), func(id int) any { return fmt.Sprintf(`{"_id": %d, "zone": %d}`, id, moves[id].from) })
	spellingOut := wholeDocumentModes(db)
	pipelines := map[string]*harness.Pipeline{}
	for _, mode := range append(spellingOut, "partial_update", "change_event") {
		pipelines[mode] = pipeline(db, "document_mode: "+mode)
		pipelines[mode].RunFor(len(moves))
	}
	for id, m := range moves {
		to := map[string]string{"update": `{"$set": {"zone": %d}}`, "replace": `{"zone": %d}`}[m.operation]
		change(t, db, fmt.Sprintf(`{"_id": %d, "zone": %d}`, id, m.from), fmt.Sprintf(to, m.to))
	}
	for _, p := range pipelines {
		require.NoError(t, p.Launch())
	}

	for mode, p := range pipelines {
		changes := p.WaitCaughtUp().Where("snapshot_reason", "")
		spelledOut := slices.Contains(spellingOut, mode)
		for id, m := range moves {
			oldKey, newKey := zoneKey(m.from, id), zoneKey(m.to, id)
			var got []string
			for _, c := range changes {
				if c.Key() == oldKey || c.Key() == newKey {
					got = append(got, c.Operation()+" "+c.Key())
				}
			}
			switch across := max(m.from, m.to) >= 100; {
			case spelledOut && across:
				// The insert is repeated if a page ends between the two.
				got = slices.Compact(got)
				require.Equal(t, []string{"delete " + oldKey, "insert " + newKey}, got[max(0, len(got)-2):], mode)
			case spelledOut:
				require.Equal(t, []string{"delete " + oldKey, m.operation + " " + newKey}, got, mode)
			case across:
				require.ElementsMatch(t, []string{"delete " + oldKey, "insert " + newKey}, got, mode)
			default:
				require.Equal(t, []string{m.operation + " " + oldKey}, got, mode)
			}
		}
		ids := changes.Meta("event_id")
		require.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), len(ids), mode)
		if spelledOut {
			require.NoError(t, p.Replica.Diff("c"), mode)
		}
	}
}

// A lookup sees later moves than its event's, and a page or a run may end
// between the two halves of one.
func TestRandomChangesOfShardKeyConverge(t *testing.T) {
	db := newByZone(t)
	const documents = 4
	zones, choices := make([]int, documents), []int{0, 1, 100, 101}
	db.Fill("c", documents, func(id int) any { return fmt.Sprintf(`{"_id": %d, "zone": 0}`, id) })
	var live, late []*harness.Pipeline
	reader := db.Server.URLAs(db.NewUser("secret", "read"))
	for _, mode := range wholeDocumentModes(db) {
		live = append(live, pipeline(db, "document_mode: "+mode))
		late = append(late, pipeline(db, "{read_batch_size: 1, document_mode: "+mode+"}"))
		late[len(late)-1].Setf(`{url: %q}`, reader)
	}
	for _, p := range slices.Concat(live, late) {
		p.RunFor(documents)
	}
	for _, p := range live {
		p.Start()
	}

	random := rand.New(rand.NewPCG(3, 4))
	for i := range 30 {
		id, zone := random.IntN(documents), choices[random.IntN(len(choices))]
		filter := fmt.Sprintf(`{"_id": %d, "zone": %d}`, id, zones[id])
		switch random.IntN(5) {
		case 0:
			change(t, db, filter, incrementN)
			continue
		case 1:
			db.Delete("c", filter)
			db.Insert("c", fmt.Sprintf(`{"_id": %d, "zone": %d}`, id, zone))
		case 2:
			change(t, db, filter, fmt.Sprintf(`{"zone": %d, "n": %d}`, zone, i))
		default:
			change(t, db, filter, fmt.Sprintf(`{"$set": {"zone": %d}}`, zone))
		}
		zones[id] = zone
	}

	for _, p := range late {
		for range 3 {
			p.RunFor(5)
		}
		p.Start()
	}
	for _, p := range slices.Concat(live, late) {
		got := p.WaitCaughtUp()
		require.NoError(t, p.Replica.Diff("c"))
		// A consumer who goes by _id alone must be left with each document too.
		last := map[int32]string{}
		for _, m := range got {
			last[harness.Doc(t, m.Key()).Lookup("_id").Int32()] = m.Operation()
		}
		require.NotContains(t, slices.Collect(maps.Values(last)), "delete")
	}
}

func TestATransactionThatInsertsMovesAndDeletesLeavesNothing(t *testing.T) {
	db := newByZone(t)
	var pipelines []*harness.Pipeline
	for _, mode := range wholeDocumentModes(db) {
		p := pipeline(db, "document_mode: "+mode)
		p.Start()
		p.WaitCopied()
		pipelines = append(pipelines, p)
	}
	c := db.Collection("c")
	db.Transact(func(ctx context.Context) error {
		if _, err := c.InsertOne(ctx, bson.M{"_id": 1, "zone": 1}); err != nil {
			return err
		}
		if _, err := c.UpdateOne(ctx, bson.M{"_id": 1, "zone": 1}, bson.M{"$set": bson.M{"zone": 2}}); err != nil {
			return err
		}
		_, err := c.DeleteOne(ctx, bson.M{"_id": 1, "zone": 2})
		return err
	})
	for _, p := range pipelines {
		require.Equal(t, "insert", p.WaitCaughtUp()[0].Operation())
		require.Empty(t, p.Replica.Keys("c"))
	}
}
