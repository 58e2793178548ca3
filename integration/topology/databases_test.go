package topology_test

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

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

func TestKnownKeysNameTheirDatabase(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.TinyOplog)
	all := tenants(db, 2)
	for _, tenant := range all {
		tenant.Insert("c", `{"_id": 0}`, `{"_id": 1}`)
	}
	p := tenantPipeline(db, `{remembered_keys: "0"}`)
	listing := fmt.Sprintf(`meta database = "%s_" + (counter() %% 2).string()`+"\n"+`root._id = if count("%[1]s") > 2 { 1 } else { 0 }`, db.Name())
	p.Setf(`{gap_repair: {known_keys: {generate: {count: 4, interval: "", mapping: %q}}}}`, listing)
	p.Start()
	waitRows(t, p, `{}`, all...)
	p.Stop()
	all[0].Delete("c", `{"_id": 0}`)
	all[1].Delete("c", `{"_id": 1}`)
	db.RollOplog()
	p.Start()
	waitRows(t, p, `{}`, all...)
}
