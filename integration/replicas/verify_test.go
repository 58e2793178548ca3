package replicas_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// assertFindsAndRepairs expects 1 to be missing, 2 different and -1 extra.
func assertFindsAndRepairs(t *testing.T, j job) {
	t.Helper()
	v := j.verify()
	require.Equal(t, 1, v.code, v.output)
	assert.Equal(t, keys{1, []string{intKey(1)}}, v.Tables[0].Missing)
	assert.Equal(t, keys{1, []string{intKey(2)}}, v.Tables[0].Different)
	assert.Equal(t, keys{1, []string{intKey(-1)}}, v.Tables[0].Extra)

	v = j.verify("--repair")
	require.Equal(t, 0, v.code, v.output)
	assert.Equal(t, 3, v.Tables[0].Repaired)
	assert.Equal(t, 0, j.verify().code)
}

func plant(pg postgres, schema string) {
	pg.run(`DELETE FROM %s.orders WHERE document_key = '%s'`, schema, intKey(1))
	pg.run(`UPDATE %s.orders SET document = '{}', operation_time = 9e18 WHERE document_key = '%s'`, schema, intKey(2))
	pg.run(`INSERT INTO %s.orders VALUES ('%s', '{}', NULL)`, schema, intKey(-1))
}

func verifyFindsAndRepairs(t *testing.T, db *harness.Database, pg postgres) {
	db.Fill("orders", 12_000, numbered)
	j := toPostgres(t, db, pg)
	j.Start()
	j.awaitEqual()
	db.Update("orders", `{"_id": 2}`, `{"$set": {"n": 7}}`)
	pg.await(fmt.Sprintf(`SELECT sum((document->>'n')::int)::text FROM %s.orders`, db.Name()), "7")
	require.NoError(t, j.Terminate())
	plant(pg, db.Name())
	assertFindsAndRepairs(t, j)
	assert.Equal(t, []string{"12000 7"}, pg.run(`SELECT count(*) || ' ' || sum((document->>'n')::int) FROM %s.orders`, db.Name()))

	// No pipeline runs, so this change is not on its way.
	db.Delete("orders", `{"_id": 3}`)
	v := j.verify("--wait=300ms")
	require.Equal(t, 1, v.code, v.output)
	assert.Equal(t, []string{intKey(3)}, v.Tables[0].Extra.Keys)

	pg.run(`DROP TABLE %s.orders`, db.Name())
	v = j.verify("--limit=2")
	assert.Equal(t, 11_999, v.Tables[0].Missing.Count)
	assert.Len(t, v.Tables[0].Missing.Keys, 2)
}

func verifyUnderWrites(t *testing.T, db *harness.Database, pg postgres) {
	db.Fill("orders", 200, numbered)
	// Each change is on its way for a while.
	j := toPostgres(t, db, pg, "output.postgres_replica.batching.period=300ms")
	j.Start()
	j.awaitEqual()

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var writer errgroup.Group
	writer.Go(func() (err error) {
		for orders := db.Collection("orders"); ctx.Err() == nil && err == nil; {
			one := bson.M{"_id": 10 + rand.IntN(30)}
			if rand.IntN(3) == 0 {
				_, err = orders.DeleteOne(t.Context(), one)
			} else {
				// Values come back, so that a row that looks unchanged may not be.
				_, err = orders.UpdateOne(t.Context(), one, bson.M{"$set": bson.M{"n": rand.IntN(2)}}, options.UpdateOne().SetUpsert(true))
			}
		}
		return err
	})
	v := j.verify()
	require.Equal(t, 0, v.code, v.output)
	plant(pg, db.Name())
	assertFindsAndRepairs(t, j)
	stop()
	require.NoError(t, writer.Wait())
	j.awaitEqual()
}

func verifyAsConfigured(t *testing.T, db *harness.Database, pg postgres) {
	const config = `
input:
  mongodb_cdc:
    url: ${MONGO_URL}
    database: ${MONGO_DATABASE}
    collections: [a, b]
    stream_snapshot: true
    checkpoint_cache: checkpoints
    exclude_fields: {a: [secret]}
    filters: {a: '{"shown": true}'}
  %s
output: {postgres_replica: {url: %q, table: both}}
cache_resources: [{label: checkpoints, file: {directory: .}}]
`
	db.Insert("a", `{"_id": 1, "shown": true, "secret": 1}`, `{"_id": 2}`)
	db.Insert("b", `{"_id": 3}`)
	j := newJob(t, writeConfig(t, config, "", pg.URL()), db.Env(""))
	j.Start()
	j.awaitEqual()
	assert.Equal(t, 2, j.verify().Tables[0].Documents)
	require.NoError(t, j.Terminate())

	pg.run(`UPDATE %s.both SET document = '{}'`, db.Name())
	assert.Equal(t, 2, j.verify("--wait=0s").Tables[0].Different.Count)
	processed := newJob(t, writeConfig(t, config, "processors: [{mapping: 'root = {}'}]", pg.URL()), db.Env(""))
	v := processed.verify()
	assert.Equal(t, 0, v.code, v.output)
	assert.Contains(t, v.output, "only keys are compared")
	assert.Equal(t, 2, processed.verify("--repair").code)
	assert.Contains(t, j.verify("--set", "output.postgres_replica.table=${! @operation }").Error, "cannot tell where a document belongs")
}

func verifyManyTables(t *testing.T, db *harness.Database, pg postgres) {
	const tables = 10
	for i := range tables {
		db.Fill(fmt.Sprint("c", i), 1+i%2*1100, numbered)
	}
	j := toPostgres(t, db, pg)
	j.Start()
	j.awaitEqual()
	for i := 0; i < tables; i += 3 {
		pg.run(`DELETE FROM %s.c%d WHERE document_key = '%s'`, db.Name(), i, intKey(0))
	}
	v := j.verify()
	require.Equal(t, 1, v.code, v.output)
	require.Len(t, v.Tables, tables)
	for i, table := range v.Tables {
		assert.Equal(t, 1+i%2*1100, table.Documents, i)
		assert.Equal(t, i%3 == 0, table.Missing.Count == 1, i)
	}
	assert.Equal(t, 0, j.verify("--repair").code)
}
