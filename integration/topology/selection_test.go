package topology_test

import (
	"fmt"
	"maps"
	"net/url"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

// waitRows waits until the messages, applied in order, give just the documents
// that match a query in collection "c" of each database.
func waitRows(t *testing.T, p *harness.Pipeline, query string, databases ...*harness.Database) {
	t.Helper()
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
	p.WaitCaughtUp()
	harness.Eventually(t, func() error {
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

// tenants returns databases that the pattern of tenantPipeline matches.
func tenants(db *harness.Database, n int) (all []*harness.Database) {
	for i := range n {
		all = append(all, db.Sibling(fmt.Sprintf("%s_%d", db.Name(), i)))
	}
	return all
}

func tenantPipeline(db *harness.Database, fields string) *harness.Pipeline {
	p := pipeline(db, fields)
	p.Setf(`{database: null, database_patterns: ['%s_\d+']}`, db.Name())
	return p
}

func newReaderOfAll(db *harness.Database) string {
	db.Admin(fmt.Sprintf(`{"createUser": %q, "pwd": "secret", "roles": ["readAnyDatabase"]}`, db.Name()))
	return db.Server.URLAs(url.UserPassword(db.Name(), "secret"))
}

func TestDatabasesByPattern(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]localserver.Options{"replica set": harness.Secure, "mongos": cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := harness.NewDatabase(t, server)
			all, other := tenants(db, 4), db.Sibling(db.Name()+"_1x")
			for _, tenant := range append(all[:2:2], other) {
				tenant.Fill("c", 30, harness.Numbered)
			}
			p := tenantPipeline(db, `{read_batch_size: 10, checkpoint_limit: 10, control_events: true}`)
			p.Setf(`{url: %q}`, newReaderOfAll(db))
			p.Sink.BlockAfter(20)
			p.StartBinary()
			p.Sink.WaitBlocked()
			p.Kill()
			p.Sink.Release()

			all[2].Insert("c", `{"_id": 1}`)
			all[0].Update("c", `{"_id": 1}`, incrementN)
			all[1].Delete("c", `{"_id": 1}`)
			p.StartBinary()
			all[3].Insert("c", `{"_id": 1}`)
			all[3].Insert("uncaptured", `{"_id": 1}`)
			waitRows(t, p, `{}`, all...)

			other.Run(`{"dropDatabase": 1}`)
			all[0].Run(`{"dropDatabase": 1}`)
			all[0].Insert("c", `{"_id": "again"}`)
			waitRows(t, p, `{}`, all...)
			require.Equal(t, []string{all[0].Name()}, slices.Compact(p.Sink.Messages().Where("operation", "drop_database").Meta("database")))
		})
	}
}

func TestMovingFromADatabaseToAPatternKeepsTheCheckpointAndTheEventIDs(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.Secure)
	all := tenants(db, 2)
	for _, tenant := range all {
		tenant.Insert("c", `{"_id": 1}`)
	}
	stays, moves := pipeline(all[0], `{}`), pipeline(all[0], `{}`)
	stays.Start()
	moves.Start()
	moves.WaitCopied()
	all[0].Insert("c", `{"_id": 2}`)
	moves.WaitCaughtUp()
	moves.Stop()

	all[0].Insert("c", `{"_id": 3}`)
	moves.Setf(`{database: null, database_patterns: ['%s_\d+']}`, db.Name())
	moves.Start()
	waitRows(t, moves, `{}`, all...)
	got := moves.Sink.Messages().Where("database", all[0].Name())
	require.Equal(t, []string{"read", "insert", "insert"}, got.Meta("operation"))
	require.Equal(t, stays.WaitCaughtUp().Where("operation", "insert").Meta("event_id"), got[1:].Meta("event_id"))
}

func TestAUserWhoMayNotWatchTheDeploymentIsToldWhichRoleItNeeds(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.Secure)
	p := tenantPipeline(db, `{}`)
	p.Setf(`{url: %q}`, db.Server.URLAs(tenants(db, 1)[0].NewUser("secret", "read")))
	require.NoError(t, p.Launch())
	p.WaitLog("the role `readAnyDatabase`")
	require.Error(t, p.Ready())
}

func TestADatabasePatternLeavesOutWhatTheProcessWrites(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.Secure)
	all := tenants(db, 2)
	all[1].Insert("c", `{"_id": 1}`)
	p := tenantPipeline(db, `{}`)
	p.Overrides = fmt.Sprintf(`cache_resources: [{label: checkpoints, mongodb: {collection: c, database: %s, url: %q}}]`, all[0].Name(), db.Server.URL())
	p.StartBinary() // has written a checkpoint by the time it is ready
	p.Sink.WaitCount(1)
	all[1].Insert("c", `{"_id": 2}`)
	require.Equal(t, []string{all[1].Name(), all[1].Name()}, p.Sink.WaitCount(2).Meta("database"))
}
