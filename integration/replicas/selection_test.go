package replicas_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// selecting replicates a database, with one more field in its input.
func selecting(t *testing.T, db *harness.Database, field string) (job, *harness.Database) {
	t.Helper()
	replica := harness.NewDatabase(t, harness.OneMember)
	return newJob(t, writeConfig(t, `
input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collection_patterns: ['.*']
    stream_snapshot: true
    json_marshal_mode: bson
    checkpoint_cache: checkpoints
    %s
output: {mongodb_replica: {url: %q, database: %q}}
cache_resources: [{label: checkpoints, file: {directory: .}}]
`, field, replica.Server.URL(), replica.Name()), db.Env("")), replica
}

func assertHolds(t *testing.T, db *harness.Database, doc string) {
	t.Helper()
	got, err := documents(t, db)
	require.NoError(t, err)
	assert.Equal(t, []bson.Raw{harness.Doc(t, doc)}, got)
}

func TestRepairWritesOnlyIncludedFieldsAndTheShardKey(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.TwoShards)
	db.Admin(fmt.Sprintf(`{"enableSharding": %q}`, db.Name()))
	db.Admin(fmt.Sprintf(`{"shardCollection": "%s.orders", "key": {"at.region": 1}}`, db.Name()))
	db.Insert("orders", `{"_id": 1, "at": {"region": "a", "street": "b"}, "n": 1, "secret": 1}`)
	const included = `{"_id": 1, "at": {"region": "a"}, "n": 1}`
	j, replica := selecting(t, db, "include_fields: {orders: [n]}")
	j.Start()
	j.awaitEqual()
	assertHolds(t, replica, included)
	require.NoError(t, j.Terminate())

	replica.Update("orders", `{}`, `{"$set": {"secret": 1}}`)
	v := j.verify("--repair", "--wait=0s")
	require.Equal(t, 0, v.code, v.output)
	assertHolds(t, replica, included)
}

func TestRepairKeepsTheExclusionsOfFormerNames(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("users", `{"_id": 1, "secret": 1}`)
	db.Insert("unrenamed", `{"_id": 1}`)
	j, replica := selecting(t, db, "exclude_fields: {users: [secret]}")
	rename := func(to string) {
		db.Admin(fmt.Sprintf(`{"renameCollection": "%[1]s.users", "to": "%[1]s.%[2]s"}`, db.Name(), to))
	}
	j.Start()
	j.awaitEqual()
	rename("orders")
	j.awaitEqual()
	require.NoError(t, j.Terminate())

	replica.Delete("orders", `{}`)
	replica.Delete("unrenamed", `{}`)
	v := j.verify("--repair", "--wait=0s")
	require.Equal(t, 0, v.code, v.output)
	assertHolds(t, replica, `{"_id": 1}`)

	assertRefuses := func(flags ...string) {
		t.Helper()
		v := j.verify(append(flags, "--repair", "--wait=0s")...)
		assert.Equal(t, 2, v.code, v.output)
		assert.Contains(t, v.Error, "could write excluded fields")
		assertHolds(t, replica, `{"_id": 1}`)
	}
	assertRefuses("--set", "input.mongodb_cdc.checkpoint_key=absent")

	// The checkpoint has not heard of this collection.
	db.Insert("users", `{"_id": 2, "secret": 1}`)
	rename("later")
	assertRefuses()
	written, err := replica.Collection("later").CountDocuments(t.Context(), bson.D{})
	require.NoError(t, err)
	assert.Zero(t, written)
}

func TestRepairDoesNotEmptyTheReplicaOfAnotherSource(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1}`)
	j, replica := selecting(t, db, "stop_when: caught_up")
	j.Launch()
	require.NoError(t, j.Wait())

	// As a wrong url finds it.
	db.Run(`{"drop": "orders"}`)
	db.Run(`{"create": "orders"}`)
	v := j.verify("--repair", "--wait=0s")
	assert.Equal(t, 2, v.code, v.output)
	assert.Contains(t, v.Error, "another deployment")
	assertHolds(t, replica, `{"_id": 1}`)
}

func TestAnIgnoredUpdateIsNotOnItsWay(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1, "seen": 0}`)
	j, replica := selecting(t, db, "ignore_updates: {orders: [seen]}")
	j.Start()
	j.awaitEqual()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for ctx.Err() == nil && err == nil {
			_, err = db.Collection("orders").UpdateByID(t.Context(), 1, bson.M{"$inc": bson.M{"seen": 1}})
		}
		return err
	})
	j.awaitEqual()
	replica.Delete("orders", `{}`)
	v := j.verify()
	stop()
	require.NoError(t, writer.Wait())
	require.Equal(t, 1, v.code, v.output)
	assert.Equal(t, []string{intKey(1)}, v.Tables[0].Missing.Keys)
}
