package topology_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

const (
	heldUp = "Changes are held up"
	lag    = "mongodb_cdc_lag_seconds"
	// promised is how soon a stall is named, or a healthy server is found.
	promised = 30 * time.Second

	insertEverywhere = `{"insert": "c", "documents": [{"_id": 0, "n": 0}], "writeConcern": {"w": 3}}`
)

// following starts a pipeline with these URL options, and waits until it has caught up.
func following(db *harness.Database, options string) *harness.Pipeline {
	p := pipeline(db, `{}`)
	p.Setf(`{url: %q}`, db.Server.URL()+options)
	p.Start()
	p.WaitCopied()
	return p
}

func within(t *testing.T, limit time.Duration, wait func()) {
	t.Helper()
	began := time.Now()
	wait()
	t.Logf("took %v", time.Since(began).Round(100*time.Millisecond))
	require.Less(t, time.Since(began), limit)
}

func waitLag(t *testing.T, p *harness.Pipeline, satisfies func(seconds float64) bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		if seconds := p.Metric(lag); !satisfies(seconds) {
			return fmt.Errorf("the lag is %v s", seconds)
		}
		return nil
	})
}

// outlastNoops waits while only no-ops move the position, and returns the highest lag.
func outlastNoops(t *testing.T, p *harness.Pipeline) (peak float64) {
	t.Helper()
	until := time.Now().Add(21 * time.Second)
	p.WaitStored(func(s *checkpoint.State) bool {
		peak = max(peak, p.Metric(lag))
		return s.Position.Time().After(until)
	})
	require.NotContains(t, p.Logs(), heldUp)
	return peak
}

func secondaries(t *testing.T, db *harness.Database) []*localserver.Member {
	t.Helper()
	primary, err := db.Server.AwaitPrimary(t.Context())
	require.NoError(t, err)
	return slices.DeleteFunc(slices.Clone(db.Server.Members), func(m *localserver.Member) bool { return m == primary })
}

// bySecondary returns the secondary that serves the idle pipeline's stream, and the other.
func bySecondary(t *testing.T, db *harness.Database) (serving, other *localserver.Member) {
	t.Helper()
	members := secondaries(t, db)
	harness.Eventually(t, func() error {
		for i, m := range members {
			if serves(t, m, db) {
				serving, other = m, members[1-i]
				return nil
			}
		}
		return errors.New("no secondary serves the stream")
	})
	return serving, other
}

func runOn(t *testing.T, m *localserver.Member, command string) {
	t.Helper()
	require.NoError(t, m.Client.Database("admin").RunCommand(t.Context(), harness.Doc(t, command)).Err())
}

func TestASilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Fill("c", 200, harness.Numbered)
	proxy := db.Proxy()
	p := pipeline(db, `{}`)
	p.Setf(`{url: %q}`, proxy.MongoURL())
	blockedCopy(p)

	proxy.SilenceOpen()
	p.Sink.Release()
	within(t, 45*time.Second, func() { p.WaitCopied() })

	proxy.SilenceOpen()
	db.Update("c", `{"_id": 1}`, incrementN)
	within(t, 45*time.Second, func() { p.Sink.WaitFor(func(m harness.Message) bool { return m.Operation() == "update" }) })
	p.WaitLog("a proxy or firewall has dropped the connection")

	proxy.SilenceAll()
	db.Update("c", `{"_id": 2}`, incrementN)
	within(t, promised, func() { p.WaitLog("it is frozen, or the network to it is down") })
	require.GreaterOrEqual(t, p.Metric(lag), 10.0)
	proxy.Restore()
	within(t, 45*time.Second, func() { p.WaitConverged("c") })
}

func TestAnIdleReplicaSetIsNoStallAndItsFrozenPrimaryIsLeft(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, localserver.Options{Topology: localserver.ThreeMembers, DefaultNoops: true})
	db.Run(insertEverywhere)
	p, onSecondary := following(db, ""), following(db, "&readPreference=secondary")
	require.Less(t, outlastNoops(t, p), 8.0)
	require.NotContains(t, onSecondary.Logs(), heldUp)
	onSecondary.Stop()

	old, err := db.Server.AwaitPrimary(t.Context())
	require.NoError(t, err)
	harness.Freeze(t, old.Server)
	successor, err := db.Server.AwaitPrimary(t.Context())
	require.NoError(t, err)
	_, err = successor.Client.Database(db.Name()).Collection("c").UpdateByID(t.Context(), 0, harness.Doc(t, incrementN))
	require.NoError(t, err)
	within(t, promised, func() { p.Sink.WaitCount(2) })
}

func TestAnIdleShardIsNoStallAndAFrozenOneIs(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, localserver.Options{Topology: localserver.TwoShards, DefaultNoops: true})
	db.Admin(bson.D{{Key: "enableSharding", Value: db.Name()}, {Key: "primaryShard", Value: localserver.ShardNames()[0]}})
	db.Fill("c", 1, harness.Numbered)
	p := following(db, "")
	require.Less(t, outlastNoops(t, p), 30.0)

	thaw := harness.Freeze(t, db.Server.Members[1].Server)
	db.Update("c", `{"_id": 0}`, incrementN)
	within(t, promised, func() { p.WaitLog(heldUp, "a shard or the config servers report no progress") })
	waitLag(t, p, func(seconds float64) bool { return seconds >= 20 })
	require.Len(t, p.Sink.Messages(), 1)
	thaw()
	p.Sink.WaitCount(2)
}

// The scenarios take turns, since each disturbs the whole replica set.
func TestReadsLeaveAStuckSecondary(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.ThreeMembers)
	forbidChaining(t, db)
	db.Run(insertEverywhere)
	p := following(db, "&readPreference=secondary")
	update := func() {
		want := len(p.Sink.Messages()) + 1
		db.Update("c", `{"_id": 0}`, incrementN)
		p.Sink.WaitCount(want)
	}

	t.Log("the other secondary is locked")
	serving, other := bySecondary(t, db)
	runOn(t, other, `{"fsync": 1, "lock": true}`)
	for range 10 {
		update()
	}
	require.NotContains(t, p.Logs(), "Closing a connection", "a lookup waited on the locked member")
	runOn(t, other, `{"fsyncUnlock": 1}`)

	t.Log("the stream's own is locked")
	runOn(t, serving, `{"fsync": 1, "lock": true}`)
	within(t, promised, update)
	p.WaitLog(heldUp, serving.Address(), "is not replicating")
	runOn(t, serving, `{"fsyncUnlock": 1}`)

	t.Log("the stream's new one stops fetching")
	runOn(t, other, `{"configureFailPoint": "stopReplProducer", "mode": "alwaysOn"}`)
	within(t, promised, update)
	p.WaitLog(heldUp, other.Address(), "is not replicating")
	waitLag(t, p, func(seconds float64) bool { return seconds < 5 })
	require.NoError(t, p.Replica.Diff("c"))
}

func TestWritesThatReachNoMajorityAreNamed(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.ThreeMembers)
	db.Run(insertEverywhere)
	p := following(db, "")
	members := secondaries(t, db)
	direct := pipeline(db, `{}`)
	direct.Setf(`{url: "mongodb://%s/?directConnection=true"}`, members[0].Address())
	direct.Start()
	direct.WaitCopied()

	for _, m := range members {
		runOn(t, m, `{"configureFailPoint": "stopReplProducer", "mode": "alwaysOn"}`)
	}
	db.Run(`{"insert": "c", "documents": [{"_id": 1}], "writeConcern": {"w": 1}}`)
	within(t, promised, func() {
		p.WaitLog(heldUp, "have not reached a majority")
		direct.WaitLog(heldUp, "is not replicating")
	})
	for _, p := range []*harness.Pipeline{p, direct} {
		require.GreaterOrEqual(t, p.Metric(lag), 5.0)
	}
	runOn(t, members[0], `{"configureFailPoint": "stopReplProducer", "mode": "off"}`)
	for _, p := range []*harness.Pipeline{p, direct} {
		p.Sink.WaitCount(2)
		waitLag(t, p, func(seconds float64) bool { return seconds < 5 })
	}
}

func TestAPositionThatANewlySyncedSecondaryLacksIsNoGap(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.ThreeMembers)
	db.Run(insertEverywhere)
	p := following(db, "&readPreference=secondary")
	p.Stop()
	db.Insert("c", `{"_id": 1}`)
	db.Delete("c", `{"_id": 0}`)

	members := secondaries(t, db)
	require.NoError(t, members[0].Wipe(t.Context()))
	harness.Eventually(t, func() error {
		hello, err := members[0].Client.Database("admin").RunCommand(t.Context(), bson.M{"hello": 1}).Raw()
		if err == nil && !hello.Lookup("secondary").Boolean() {
			return errors.New("the member has not synced")
		}
		return err
	})
	members[1].Kill()

	p.Start()
	db.Update("c", `{"_id": 1}`, incrementN)
	require.Equal(t, []string{"read", "insert", "delete", "update"}, p.WaitCaughtUp().Meta("operation"))
	require.Zero(t, p.Metric("mongodb_cdc_gaps_total"))
	harness.Eventually(t, func() error {
		if !serves(t, members[0], db) {
			return errors.New("the stream has not gone back to a secondary")
		}
		return nil
	})
}

func TestAPositionThatTheShardsPrimariesLackTooIsAGap(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, localserver.Options{Topology: localserver.TwoShards, TinyOplog: true})
	db.Fill("c", 1, harness.Numbered)
	p := following(db, "&readPreference=secondaryPreferred")
	p.Stop()
	db.Insert("c", `{"_id": 1}`)
	db.RollOplog()

	p.Start()
	p.WaitLog("left the oplog")
	p.Replica.WaitEqual("c")
}

func TestAServerThatDoesNotTellItsClusterTime(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Fill("c", 3, harness.Numbered)
	proxy := db.Proxy()
	proxy.Rename("$clusterTime", "$clusterTimX", "operationTime", "operationTimX")
	p := pipeline(db, `{snapshot_order: interleaved}`)
	p.Setf(`{url: %q}`, proxy.MongoURL())
	p.RunFor(3)
	db.Update("c", `{"_id": 1}`, incrementN)
	p.Start()
	p.WaitConverged("c")
	require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
}
