package topology_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// waitRows waits until the messages, applied in order, give just the documents
// that match a query in collection "c" of each database.
func waitRows(t *testing.T, p *harness.Pipeline, query string, databases ...*harness.Database) {
	t.Helper()
	p.WaitCaughtUp()
	harness.Eventually(t, func() error {
		// Just after a move across shards, a read can find the document on neither.
		var want []string
		for _, db := range databases {
			var docs []bson.Raw
			cursor, err := db.Collection("c").Find(t.Context(), harness.Doc(t, query))
			require.NoError(t, err)
			require.NoError(t, cursor.All(t.Context(), &docs))
			for _, doc := range docs {
				want = append(want, db.Name()+".c "+doc.String())
			}
		}
		slices.Sort(want)
		rows := map[string]string{}
		for _, m := range p.Sink.Messages() {
			ns := m.Meta["database"] + "." + m.Collection()
			if m.Operation() == "delete" {
				delete(rows, ns+m.Key())
			} else if m.Key() != "" && m.Meta["document_missing"] != "true" {
				rows[ns+m.Key()] = ns + " " + harness.Doc(t, m.Body).String()
			}
		}
		if have := slices.Sorted(maps.Values(rows)); !slices.Equal(want, have) {
			return fmt.Errorf("want %.2000q; have %.2000q", want, have)
		}
		return nil
	})
}

func TestAFilterAndIgnoredUpdatesThroughMongosAndSIGKILL(t *testing.T) {
	const query = `{"zone": {"$ne": 150}, "n": {"$lt": 2}}`
	db := newByZone(t)
	db.Fill("c", 60, func(i int) any { return fmt.Sprintf(`{"_id": %d, "zone": %d, "n": %d}`, i, i%2*100, i%3) })
	p := pipeline(db, `{read_batch_size: 10, checkpoint_limit: 10, ignore_updates: {c: [seen, zone]}}`)
	p.Setf(`{filters: {c: %q}}`, query)
	p.Sink.BlockAfter(20)
	p.StartBinary()
	p.Sink.WaitBlocked()
	p.Kill()
	p.Sink.Release()
	db.Update("c", `{"_id": {"$lt": 30}}`, incrementN)
	db.Update("c", `{"_id": {"$gte": 50}}`, `{"$inc": {"n": -1}}`)
	// A document and its twin lie on either side of the filter.
	db.Insert("c", `{"_id": 100, "zone": 0, "n": 0}`, `{"_id": 100, "zone": 100, "n": 5}`)
	p.StartBinary()
	waitRows(t, p, query, db)

	// Within a shard and across shards, staying inside, leaving, and coming back.
	for _, move := range [][3]int{{30, 0, 1}, {30, 1, 101}, {30, 101, 150}, {30, 150, 2}, {36, 0, 150}} {
		_, err := db.Collection("c").UpdateOne(t.Context(), bson.M{"_id": move[0], "zone": move[1]}, bson.M{"$set": bson.M{"zone": move[2]}})
		require.NoError(t, err)
		waitRows(t, p, query, db)
	}
	before := len(p.WaitCopied())
	db.Update("c", `{}`, `{"$set": {"seen": 1}}`)
	db.Update("c", `{"n": {"$gte": 2}}`, `{"$set": {"other": 1}}`)
	require.Empty(t, p.WaitCaughtUp()[before:])
}

func TestAnIgnoredPathHidesNoChangeOfShardKey(t *testing.T) {
	db := newByZone(t)
	db.Insert("c", `{"_id": 1, "zone": 1}`)
	p := pipeline(db, `{ignore_updates: {c: [zone]}}`)
	p.Start()
	p.WaitCopied()
	_, err := db.Collection("c").UpdateOne(t.Context(), bson.M{"_id": 1, "zone": 1}, bson.M{"$set": bson.M{"zone": 2}})
	require.NoError(t, err)
	p.WaitConverged("c")
}

// Through mongos the stream's first reply is empty, so a job can read before the next arrives.
func TestTheBackfillOfAnAddedCollectionWaitsForItsFormerNames(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.TwoShards)
	db.Insert("c", `{"_id": 1}`)
	p := pipeline(db, `{collections: [c, users], stream_snapshot: false, exclude_fields: {users: [password]}}`)
	p.Mark()

	db.Insert("users", `{"_id": 2, "password": "hunter2"}`)
	db.Admin(fmt.Sprintf(`{"renameCollection": "%s.users", "to": "%[1]s.archive"}`, db.Name()))
	p.Set(`{collections: [c, users, archive], backfills: [{id: all, collection: archive}]}`)
	slow := db.FailCommand(harness.Failure{Commands: []string{"getMore"}, Stall: 500 * time.Millisecond})
	p.Start()
	read := p.Sink.WaitFor(func(m harness.Message) bool { return m.Operation() == "read" })
	slow.Off()
	require.NotContains(t, read.Body, "password")
}
