package topology_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// copied returns a pipeline for each mode, and one for a user who may only read.
// Each has copied the n documents and stopped.
func copied(db *harness.Database, n int, modes ...string) []*harness.Pipeline {
	reader := pipeline(db, `{}`)
	reader.Setf(`{url: %q}`, db.Server.URLAs(db.NewUser("secret", "read")))
	pipelines := []*harness.Pipeline{reader}
	for _, mode := range modes {
		pipelines = append(pipelines, pipeline(db, "document_mode: "+mode))
	}
	for _, p := range pipelines {
		p.RunFor(n)
	}
	return pipelines
}

func requireConverge(t *testing.T, pipelines []*harness.Pipeline) {
	t.Helper()
	for _, p := range pipelines {
		require.NoError(t, p.Launch())
	}
	for _, p := range pipelines {
		p.WaitCaughtUp()
		require.NoError(t, p.Replica.Diff("c"))
		require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
	}
}

// Servers before 5.3 report these writes.
func TestWritesThatMatchOnlyOrphans(t *testing.T) {
	db := newSharded(t, `{"zone": 1}`)
	db.Fill("c", 4, func(id int) any { return fmt.Sprintf(`{"_id": %d, "zone": 100, "stale": %[1]d}`, id) })
	moveFrom(db, `{"zone": 100}`)
	db.Update("c", `{"zone": 100}`, `{"$unset": {"stale": 1}}`)
	db.Delete("c", `{"zone": 100, "_id": 3}`)
	pipelines := copied(db, 3, "update_lookup", "partial_update")

	reply := db.Run(`{"delete": "c", "deletes": [{"q": {"stale": 0}, "limit": 0}]}`)
	require.True(t, db.Server.AtLeast(5, 3) || reply.Lookup("n").AsInt64() == 1, "shard0 has no orphans: %v", reply)
	db.Run(`{"update": "c", "updates": [
		{"q": {"stale": 1}, "multi": true, "u": {"$set": {"n": 1}}},
		{"q": {"stale": {"$gte": 2}}, "multi": true, "u": [{"$replaceWith": {"_id": "$_id", "zone": "$zone", "n": 2}}]}]}`)
	requireConverge(t, pipelines)
}

func TestAKeyThatChangesItsTypeOnAShard(t *testing.T) {
	t.Parallel()
	for _, key := range []string{`{"zone": 1}`, `{"_id": 1}`} {
		t.Run(key, func(t *testing.T) {
			db := newSharded(t, key)
			db.Fill("c", 3, func(id int) any { return fmt.Sprintf(`{"_id": %d, "zone": 1}`, id) })
			pipelines := copied(db, 3, wholeDocumentModes(db)...)
			change(t, db, `{"_id": 0, "zone": 1}`, `{"_id": 0.0, "zone": 1}`)
			change(t, db, `{"_id": 1, "zone": 1}`, `{"$set": {"zone": 1.0}}`)
			change(t, db, `{"_id": 2, "zone": 1}`, `{"_id": 2.0, "zone": 1.0}`)
			db.Delete("c", `{"_id": 2, "zone": 1}`)
			requireConverge(t, pipelines)
		})
	}
}

func TestAChangeOfShardKeyWhoseDescriptionExceeds16MB(t *testing.T) {
	db := newSharded(t, `{"zone": 1}`)
	name := strings.Repeat("a", 1000)
	db.Insert("c", bson.M{"_id": 1, "zone": 1, name: bson.A{0}})
	pipelines := copied(db, 1, wholeDocumentModes(db)...)
	update := bson.M{"$set": bson.M{"zone": 2}, "$push": bson.M{name: bson.M{"$each": make([]int32, 20_000)}}}
	_, err := db.Collection("c").UpdateOne(t.Context(), bson.M{"_id": 1, "zone": 1}, update)
	require.NoError(t, err)
	if db.Server.AtLeast(6, 0) {
		requireConverge(t, pipelines)
		return
	}
	// The shards of an older cluster send every event whole.
	require.NoError(t, pipelines[0].Launch())
	pipelines[0].WaitLog("larger than the 16 MB", "mongocdc checkpoint reset")
}

func TestAnUpdateBeforeItsShardedCollectionGetsAnotherUUID(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		then func(*harness.Database)
		body string
	}{
		"swapped": {func(db *harness.Database) {
			db.Admin(fmt.Sprintf(`{"renameCollection": "%s.c", "to": "%[1]s.old"}`, db.Name()))
			db.Insert("c", `{"_id": 1, "n": 9}`)
		}, `{"_id":1,"n":1}`},
		"created again": {func(db *harness.Database) {
			db.Run(`{"drop": "c"}`)
			db.Insert("c", `{"_id": 1, "n": 9}`)
		}, `{"_id":1}`},
		"moved to another shard": {func(db *harness.Database) {
			migrating.Lock()
			defer migrating.Unlock()
			db.Admin(fmt.Sprintf(`{"movePrimary": %q, "to": "shard1"}`, db.Name()))
		}, `{"_id":1,"n":1}`},
	} {
		t.Run(name, func(t *testing.T) {
			db := newSharded(t, "")
			db.Insert("c", `{"_id": 1, "n": 0}`)
			p := pipeline(db, `{json_marshal_mode: relaxed}`)
			p.RunFor(1)
			db.Update("c", `{}`, incrementN)
			c.then(db)
			p.Start()
			require.Equal(t, []string{c.body}, p.WaitCaughtUp().Where("operation", "update").Bodies())
			require.NoError(t, p.Replica.Diff("c"))
		})
	}
}
