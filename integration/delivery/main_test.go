// Package delivery_test checks the delivery promise on a replica set of one:
// checkpoints, ordering, limits, and what can befall a stream or a copy.
package delivery_test

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so one for each core is too few.
	if err := flag.Set("test.parallel", "12"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// roomy is the server for large documents, which would slow the other tests.
var roomy = localserver.Options{CacheGB: 1}

// newDatabase makes t parallel, and gives it a database.
func newDatabase(t *testing.T) *harness.Database {
	t.Helper()
	t.Parallel()
	return harness.NewDatabase(t, harness.OneMember)
}

// pipeline captures the collection "c", unless the fields say otherwise.
func pipeline(db *harness.Database, fields string) *harness.Pipeline {
	p := db.Pipeline(`{collections: [c], read_max_wait: 100ms, checkpoint_interval: 50ms}`)
	p.Set(fields)
	return p
}

const withImages = `{"create": "c", "changeStreamPreAndPostImages": {"enabled": true}}`

// key returns the document_key of the document with this int32 _id.
func key(id int) string { return fmt.Sprintf(`{"_id":{"$numberInt":"%d"}}`, id) }

// keys returns the keys of the _ids from from up to, and without, to.
func keys(from, to int) []string {
	var all []string
	for id := from; id < to; id++ {
		all = append(all, key(id))
	}
	return all
}

func distinct(values []string) int { return len(slices.Compact(slices.Sorted(slices.Values(values)))) }

func increment(db *harness.Database, id int) {
	db.Update("c", bson.M{"_id": id}, `{"$inc": {"n": 1}}`)
}

// profile has the server record every operation on db, and returns a function
// that lists those of its pipelines that match a filter.
func profile(t *testing.T, db *harness.Database) func(filter string) []bson.Raw {
	t.Helper()
	db.Run(`{"create": "system.profile", "capped": true, "size": 16000000}`)
	db.Run(`{"profile": 2}`)
	return func(filter string) []bson.Raw {
		t.Helper()
		cursor, err := db.Collection("system.profile").Find(t.Context(), bson.M{"appName": db.Name(), "$and": bson.A{harness.Doc(t, filter)}})
		require.NoError(t, err)
		var operations []bson.Raw
		require.NoError(t, cursor.All(t.Context(), &operations))
		return operations
	}
}

// current lists the server's connections, operations and idle cursors that match a filter.
func current(t *testing.T, db *harness.Database, filter bson.M) []bson.Raw {
	t.Helper()
	cursor, err := db.Client().Database("admin").Aggregate(t.Context(), bson.A{
		bson.M{"$currentOp": bson.M{"allUsers": true, "idleCursors": true, "idleConnections": true, "idleSessions": false}},
		bson.M{"$match": filter},
	})
	require.NoError(t, err)
	var found []bson.Raw
	require.NoError(t, cursor.All(t.Context(), &found))
	return found
}

// requireRefused checks that a pipeline logs why it cannot connect, and emits nothing.
func requireRefused(t *testing.T, p *harness.Pipeline, parts ...string) {
	t.Helper()
	before := len(p.Sink.Messages())
	require.NoError(t, p.Launch())
	p.WaitLog(parts...)
	require.Error(t, p.Ready())
	p.Stop()
	require.Len(t, p.Sink.Messages(), before)
}
