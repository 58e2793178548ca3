package replicas_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func documents(t *testing.T, db *harness.Database) (docs []bson.Raw, err error) {
	cursor, err := db.Collection("orders").Find(t.Context(), bson.D{}, options.Find().SetSort(bson.M{"_id": 1}))
	if err == nil {
		err = cursor.All(t.Context(), &docs)
	}
	return docs, err
}

func awaitSameBytes(t *testing.T, source, replica *harness.Database) {
	t.Helper()
	want, err := documents(t, source)
	require.NoError(t, err)
	harness.Eventually(t, func() error {
		got, err := documents(t, replica)
		if err == nil && !slices.EqualFunc(got, want, slices.Equal) {
			err = fmt.Errorf("the replica's %d documents are not the source's %d: %.600s", len(got), len(want), fmt.Sprint(got))
		}
		return err
	})
}

func toMongoDB(t *testing.T, db *harness.Database, url string, settings ...string) job {
	t.Helper()
	return newJob(t, harness.Example(t, "mongodb.yaml"), append(db.Env(".*"), "REPLICA_URL="+url), settings...)
}

func TestMongoDBSurvivesKillsAndAGap(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.TinyOplog)
	replica := harness.NewPrivateDatabase(t, harness.OneMember).Sibling(db.Name())
	db.Fill("orders", 500, numbered)
	j := toMongoDB(t, db, replica.Server.URL())
	j.Start()
	awaitSameBytes(t, db, replica)

	db.Update("orders", `{}`, `{"$inc": {"n": 1}}`)
	j.Kill()
	db.Delete("orders", `{"_id": {"$gte": 400}}`)
	j.Start()
	awaitSameBytes(t, db, replica)

	db.Update("orders", `{}`, `{"$inc": {"n": 1}}`)
	member := replica.Server.Entrances()[0]
	member.Kill()
	db.Delete("orders", `{"_id": {"$gte": 300}}`)
	require.NoError(t, member.Start(t.Context()))
	awaitSameBytes(t, db, replica)

	j.Kill()
	db.Delete("orders", `{"_id": {"$gte": 200}}`)
	db.Insert("orders", `{"_id": {"$numberLong": "200"}}`)
	db.RollOplog()
	j.Start()
	awaitSameBytes(t, db, replica)
	j.awaitEqual()

	replica.Delete("orders", `{"_id": 1}`)
	replica.Update("orders", `{"_id": 2}`, `{"$set": {"n": {"$numberLong": "2"}}}`)
	replica.Insert("orders", `{"_id": -1}`)
	assertFindsAndRepairs(t, j)
	awaitSameBytes(t, db, replica)
}

func TestMongoDBStoresDocumentsAsTheyAre(t *testing.T) {
	t.Parallel()
	for _, encoding := range []string{"bson", "canonical"} {
		t.Run(encoding, func(t *testing.T) {
			t.Parallel()
			db, replica := harness.NewDatabase(t, harness.OneMember), harness.NewDatabase(t, harness.OneMember)
			db.Insert("orders", `{"_id": 7, "z": 1.0, "a": {"$numberDecimal": "1.10"}}`, `{"_id": 8}`, `{"_id": {"a": 1}, "b.c": "\u0000"}`, `{"_id": null}`, `{"_id": "t"}`)
			db.Update("orders", `{"_id": "t"}`, `{"$set": {"t": {"$timestamp": {"t": 0, "i": 0}}}}`)
			db.Insert("orders", bson.M{"_id": "nan"}, `{"_id": {"_data": "82"}, "operationType": "read"}`, `{"_id": "edits"}`)
			db.Update("orders", `{"_id": "nan"}`, bson.M{"$set": bson.M{"a": bson.A{math.Float64frombits(0x7ff8 << 48)}}})
			if db.Server.AtLeast(5, 0) {
				db.Insert("orders", `{"_id": "$", "$price": 1}`)
			}
			j := toMongoDB(t, db, db.Server.URL(), "output.mongodb_replica.database="+replica.Name(), "input.mongodb_cdc.json_marshal_mode="+encoding)
			j.Start()
			awaitSameBytes(t, db, replica)

			db.Replace("orders", `{"_id": 7}`, `{"_id": {"$numberLong": "7"}, "a": 2}`)
			db.Delete("orders", `{"_id": {"$in": [8, null]}}`)
			db.Insert("orders", `{"_id": 8.0}`)
			db.Update("orders", `{"_id": "edits"}`, `{"$set": {"operations": [{"path": ["a"], "type": "set"}]}}`)
			awaitSameBytes(t, db, replica)
			j.awaitEqual()

			replica.Run(`{"collMod": "orders", "validator": {"bad": {"$exists": false}}}`)
			db.Insert("orders", `{"_id": 20, "bad": 1}`, `{"_id": 21}`)
			j.WaitLog("cannot write document", `\"20\"`, "validation")
			replica.Run(`{"collMod": "orders", "validator": {}}`)
			awaitSameBytes(t, db, replica)
		})
	}
}

func TestMongoDBInsertsNewDocumentsAndReplacesOthers(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Run(`{"profile": 2}`)
	insertBatches(t, db, fmt.Sprintf("mongodb_replica: {url: %q, max_in_flight: 1}", db.Server.URL()))
	count := func(collection, filter string) int64 {
		n, err := db.Collection(collection).CountDocuments(t.Context(), harness.Doc(t, filter))
		require.NoError(t, err)
		return n
	}
	for batch, want := range map[string]int64{"1": 200, "2": 100, "3": 200, "4": 200} {
		assert.Equal(t, want, count("c", `{"batch": "`+batch+`"}`), batch)
	}
	assert.EqualValues(t, 2, count("system.profile", `{"op": "insert"}`), "the second batch, and the refused third")
	assert.EqualValues(t, 1, count("system.profile", `{"op": "insert", "ninserted": 200}`))
}

// A message's key may name a document that the destination holds under another.
func TestMongoDBTellsTheKeysOfOneIDApart(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1, "region": "a"}`, `{"_id": 2, "region": "a"}`, `{"_id": 3}`)
	p := harness.NewProcess(t, nil, "run", writeConfig(t, `
input:
  generate:
    count: 1
    mapping: |
      root = [["insert", {"region": "b", "_id": 1}], ["delete", {"region": "b", "_id": 2}], ["delete", {"_id": {"$numberLong": "3"}}]]
  processors:
    - unarchive: {format: json_array}
    - mapping: |
        meta = {"database": %q, "collection": "orders", "operation": this.0, "document_key": this.1.string(), "operation_time": """{"$timestamp":{"t":1,"i":1}}"""}
        root = this.1
output: {mongodb_replica: {url: %q}}
`, db.Name(), db.Server.URL()))
	p.Launch()
	p.WaitLog("has displaced one with the same _id")
	require.NoError(t, p.Wait())
	got, err := documents(t, db)
	require.NoError(t, err)
	assert.Equal(t, []bson.Raw{harness.Doc(t, `{"_id": 1, "region": "b"}`), harness.Doc(t, `{"_id": 2, "region": "a"}`), harness.Doc(t, `{"_id": 3}`)}, got)
}

func TestMongoDBRefusesWhatItsPipelineCaptures(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1}`)
	// Another address of the same server, and a database that only a pattern captures.
	copies := db.Sibling(db.Name() + "_copy")
	j := toMongoDB(t, db, db.Proxy().MongoURL(), "output.mongodb_replica.database="+copies.Name(), "input.mongodb_cdc.database_patterns="+db.Name()+".*")
	j.Start()
	j.WaitLog("this process captures", copies.Name()+".orders")
	got, err := documents(t, copies)
	require.NoError(t, err)
	assert.Empty(t, got)
	v := j.verify()
	assert.True(t, v.code == 2 && strings.Contains(v.Error, "this process captures"), v.output)
}

func TestMongoDBRefusesWhatItsStreamCaptures(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1}`)
	stream := filepath.Join(t.TempDir(), "loop.yaml")
	require.NoError(t, os.WriteFile(stream, []byte(`
input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: [orders]
    stream_snapshot: true
    checkpoint_cache: checkpoints
output:
  mongodb_replica:
    url: ${MONGO_URL}
`), 0o600))
	caches := filepath.Join(t.TempDir(), "caches.yaml")
	require.NoError(t, os.WriteFile(caches, []byte("cache_resources: [{label: checkpoints, memory: {}}]"), 0o600))
	p := harness.NewProcess(t, db.Env(""), "streams", "-o", writeConfig(t, ""), "-r", caches, stream)
	p.Launch()
	p.WaitLog("this process captures", db.Name()+".orders")
}
