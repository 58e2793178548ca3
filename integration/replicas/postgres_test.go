package replicas_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func toPostgres(t *testing.T, db *harness.Database, pg postgres, settings ...string) job {
	t.Helper()
	return newJob(t, harness.Example(t, "postgres.yaml"), append(db.Env(".*"), "POSTGRES_URL="+pg.URL()), settings...)
}

func numbered(i int) any { return bson.D{{Key: "_id", Value: i}, {Key: "n", Value: 0}} }

func TestPostgresSurvivesKillsAndAGap(t *testing.T) {
	t.Parallel()
	db, pg := harness.NewPrivateDatabase(t, harness.TinyOplog), startPostgres(t)
	summary := fmt.Sprintf(`SELECT count(*) || ' ' || sum((document->>'n')::int) FROM %s.orders`, db.Name())
	db.Fill("orders", 1000, numbered)
	j := toPostgres(t, db, pg)
	j.Start()
	pg.await(summary, "1000 0")

	db.Update("orders", `{}`, `{"$inc": {"n": 1}}`)
	j.Kill()
	db.Delete("orders", `{"_id": {"$lt": 100}}`)
	j.Start()
	pg.await(summary, "900 900")

	db.Update("orders", `{}`, `{"$inc": {"n": 1}}`)
	pg.Crash()
	db.Delete("orders", `{"_id": {"$lt": 200}}`)
	j.WaitLog("PostgreSQL at " + pg.Address())
	require.NoError(t, pg.Start(t.Context()))
	pg.await(summary, "800 1600")

	j.Kill()
	// As after a restore, the rows' times are ahead of the source's.
	pg.run(`UPDATE %s.orders SET operation_time = operation_time + (3600::bigint << 32)`, db.Name())
	db.Delete("orders", `{"_id": {"$lt": 300}}`)
	db.Update("orders", `{}`, `{"$inc": {"n": 1}}`)
	db.RollOplog()
	j.Start()
	pg.await(summary, "700 2100")
	db.Update("orders", `{}`, `{"$inc": {"n": 1}}`)
	pg.await(summary, "700 2800")
	j.awaitEqual()
}

func TestPostgres(t *testing.T) {
	t.Parallel()
	pg := startPostgres(t)
	for name, test := range map[string]func(*testing.T, *harness.Database, postgres){
		"names and values stay text": namesAndValuesStayText, "times and bad messages": timesAndBadMessages,
		"new rows": newRowsAreCopied, "typed view": typedView, "stall": stallIsLogged, "refusals": refusals,
		"verify finds and repairs": verifyFindsAndRepairs, "verify under writes": verifyUnderWrites, "verify as configured": verifyAsConfigured,
		"verify many tables": verifyManyTables,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, harness.NewDatabase(t, harness.OneMember), postgres{pg.Postgres, t})
		})
	}
}

func namesAndValuesStayText(t *testing.T, db *harness.Database, pg postgres) {
	long := strings.Repeat("é", 40)
	for _, name := range []string{`a"; DROP TABLE x; --%s'`, long + "1", long + "2", "orders_pkey"} {
		db.Insert(name, `{"_id": 1}`)
	}
	var longID string
	for range 1000 {
		longID += bson.NewObjectID().Hex()
	}
	db.Insert("orders", `{"_id": 1, "a\u0001": "x\u0000y\\u0000"}`, bson.M{"_id": longID + "1"}, bson.M{"_id": longID + "2"})
	j := toPostgres(t, db, pg, "metrics.json_api={}")
	j.Start()
	pg.await(fmt.Sprintf(`SELECT count(*)::text FROM pg_tables WHERE schemaname = '%s'`, db.Name()), "5")
	pg.await(fmt.Sprintf(`SELECT document->>E'a\001' FROM %s.orders WHERE document->>'_id' = '1'`, db.Name()), "x\ufffdy\\u0000")
	j.awaitEqual()
	assert.InDelta(t, 1, j.Metric("postgres_replica_nul_replaced_total"), 0)

	db.Delete("orders", bson.M{"_id": longID + "1"})
	pg.await(fmt.Sprintf(`SELECT right(document->>'_id', 1) FROM %s.orders WHERE length(document_key) > 99`, db.Name()), "2")
	pg.run(`UPDATE %s.orders SET document = '{}' WHERE length(document_key) > 99`, db.Name())
	assert.Equal(t, 1, j.verify().code)
	assert.Equal(t, 0, j.verify("--repair").code)
}

func timesAndBadMessages(t *testing.T, db *harness.Database, pg postgres) {
	// Each batch is lines of: operation, _id, seconds, body.
	batches := [][]string{
		{`insert 1 20 "new"`, `update 1 10 "old"`, `read 2 10 "read"`, `update 2 10 "same"`, `delete 9 10 -`, `insert 3 10 "kept"`, `insert 6 2000000000 "2033"`},
		{`update 1 19 "old"`, `delete 2 9 -`, `drop 0 30 {}`, `insert 4 30 "good"`, `update 4 31 bad`, `insert 5 30 "gone"`, `delete 5 30 -`, `update 6 2200000000 "2039"`},
		{`update 3 40 {"_id":3,"operations":[{"path":["a"],"type":"set","value":1}]}`},
	}
	var lines []byte
	for _, batch := range batches {
		line, err := json.Marshal(batch)
		require.NoError(t, err)
		lines = append(append(lines, line...), '\n')
	}
	file := filepath.Join(t.TempDir(), "batches")
	require.NoError(t, os.WriteFile(file, lines, 0o600))
	p := harness.NewProcess(t, nil, "run", writeConfig(t, `
input:
  file: {paths: [%q]}
  processors:
    - unarchive: {format: json_array}
    - mapping: |
        let words = this.split(" ")
        meta = {"database": %q, "collection": "c", "operation": $words.0, "document_key": $words.1,
          "operation_time": """{"$timestamp":{"t":""" + $words.2 + ""","i":1}}"""}
        root = $words.3
output:
  fallback:
    - postgres_replica: {url: %q, max_in_flight: 1}
    - stdout: {}
      processors: [{mapping: 'root = "set aside: " + @fallback_error'}]
`, file, db.Name(), pg.URL()))
	p.Launch()
	require.NoError(t, p.Wait(), p.Logs())
	assert.Equal(t, []string{"1 new", "2 same", "3 kept", "4 good", "6 2039"}, pg.run(`SELECT document_key || ' ' || (document #>> '{}') FROM %s.c ORDER BY 1`, db.Name()))
	assert.Equal(t, 2, strings.Count(p.Logs(), "set aside: "), p.Logs())
	p.WaitLog("set aside: ", "document 4 of", "invalid input syntax")
	p.WaitLog("set aside: ", "document 3 of", "set document_mode to update_lookup")
}

func newRowsAreCopied(t *testing.T, db *harness.Database, pg postgres) {
	pg.run(`CREATE SCHEMA %s`, db.Name())
	pg.run(`CREATE TABLE %s.c (document_key text PRIMARY KEY, document jsonb, operation_time bigint, via text DEFAULT current_query())`, db.Name())
	insertBatches(t, db, fmt.Sprintf("postgres_replica: {url: %q, max_in_flight: 1}", pg.URL()))
	assert.Equal(t, []string{"1 insert 200", "2 copy 100", "3 copy 100", "3 insert 100", "4 insert 200"},
		pg.run(`SELECT concat_ws(' ', document->>'batch', lower(split_part(via, ' ', 1)), count(*)) FROM %s.c
			GROUP BY document->>'batch', lower(split_part(via, ' ', 1)) ORDER BY 1`, db.Name()))
	assert.Equal(t, []string{"600"}, pg.run(`SELECT count(*)::text FROM %s.c
		WHERE operation_time >> 32 = (document->>'batch')::int AND document_key = '{"_id":"' || (document->>'_id') || '"}' AND document->>'batch' <> '2'`, db.Name()))
}

func typedView(t *testing.T, db *harness.Database, pg postgres) {
	db.Insert("orders", `{"_id": {"$oid": "65f1c0ffee0000000000abcd"}, "customer": {"name": "Acme"}, "total": {"$numberDecimal": "19.90"}, "placed_at": {"$date": "2026-03-13T15:04:05Z"}}`)
	j := toPostgres(t, db, pg)
	j.Start()
	pg.await(fmt.Sprintf(`SELECT count(*)::text FROM %s.orders`, db.Name()), "1")
	page, err := os.ReadFile("../../docs/howto/postgres.md")
	require.NoError(t, err)
	view := regexp.MustCompile(`(?s)CREATE VIEW.*?;`).Find(page)
	pg.run("%s", strings.ReplaceAll(string(view), "shop.", db.Name()+"."))
	assert.Equal(t, []string{"65f1c0ffee0000000000abcd Acme 39.80 2026"},
		pg.run(`SELECT concat_ws(' ', id, customer, total * 2, extract(year FROM placed_at)) FROM %s.orders_typed`, db.Name()))
}

func stallIsLogged(t *testing.T, db *harness.Database, pg postgres) {
	count := fmt.Sprintf(`SELECT count(*)::text FROM %s.orders`, db.Name())
	db.Insert("orders", `{"_id": 1}`)
	j := toPostgres(t, db, pg)
	j.Start()
	pg.await(count, "1")
	locker, err := pgx.Connect(t.Context(), pg.URL())
	require.NoError(t, err)
	_, err = locker.Exec(t.Context(), fmt.Sprintf(`BEGIN; LOCK %s.orders`, db.Name()))
	require.NoError(t, err)
	db.Insert("orders", `{"_id": 2}`)
	j.WaitLog("has not answered a write to", "orders")
	require.NoError(t, locker.Close(t.Context()))
	pg.await(count, "2")
}

func refusals(t *testing.T, db *harness.Database, pg postgres) {
	for setting, want := range map[string]string{
		"input.mongodb_cdc.document_mode=partial_update":                   "set document_mode to update_lookup",
		"input.mongodb_cdc.json_marshal_mode=bson":                         "set json_marshal_mode to relaxed",
		"output.postgres_replica.url=postgres://u:hunter%2@127.0.0.1:x/db": "percent-encode the password",
	} {
		j := toPostgres(t, db, pg, setting)
		j.Launch()
		require.Error(t, j.Wait())
		assert.Contains(t, j.Logs(), want)
		assert.NotContains(t, j.Logs(), "hunter")
		assert.Equal(t, 2, j.verify().code)
	}
}
