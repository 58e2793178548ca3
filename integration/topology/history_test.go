package topology_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// follower reads the change stream with no engine, and keeps what a checkpoint would.
type follower struct {
	t        *testing.T
	db       *harness.Database
	src      *mongodb.Source
	position cdc.Position
	history  changestream.History
}

func newFollower(t *testing.T, db *harness.Database, url string) *follower {
	t.Helper()
	fields := fmt.Sprintf(`{url: %q, database: %q, collections: [c], checkpoint_cache: none, read_max_wait: 200ms}`, url, db.Name())
	parsed, err := config.Spec().ParseYAML(fields, service.NewEnvironment())
	require.NoError(t, err)
	conf, err := config.Parse(parsed)
	require.NoError(t, err)
	client, err := conf.Source.Connection.Open(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { mongodb.Release(t.Context(), client.Disconnect) })
	f := &follower{t: t, db: db}
	f.src, err = mongodb.New(t.Context(), client, conf.Source)
	require.NoError(t, err)
	f.mustFollow(func() {})
	return f
}

// follow opens the stream, calls meanwhile, and reads on past all that has been written.
func (f *follower) follow(meanwhile func()) (changes []cdc.Change, err error) {
	stream, err := changestream.Open(f.t.Context(), f.src, f.position, f.history, time.Time{}, 1<<20)
	if err != nil {
		return nil, err
	}
	defer stream.Close(f.t.Context())
	f.history.Shards = stream.Shards()
	meanwhile()
	end := f.db.Now()
	for page := range stream.Pages(f.t.Context(), 1<<20) {
		if page.Err != nil {
			return changes, page.Err
		}
		for _, c := range page.Changes {
			changes, f.history.LastChange = append(changes, c), c.Time
		}
		if f.position = max(f.position, page.Position); !f.position.Timestamp().Before(end) {
			break
		}
	}
	return changes, nil
}

func (f *follower) mustFollow(meanwhile func()) []cdc.Change {
	f.t.Helper()
	changes, err := f.follow(meanwhile)
	require.NoError(f.t, err)
	return changes
}

// requireOtherHistory retries what a server that has just restarted may refuse.
func (f *follower) requireOtherHistory(why string) {
	f.t.Helper()
	harness.Eventually(f.t, func() error {
		_, err := f.follow(func() {})
		require.Error(f.t, err)
		if lost, isLost := errors.AsType[*cdc.LostError](err); isLost {
			require.Contains(f.t, lost.OtherHistory, why)
			return nil
		}
		return err
	})
}

// backUp returns the function that puts a member back to where it is now.
func backUp(t *testing.T, m *localserver.Member) (restore func()) {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "backup")
	require.NoError(t, m.Backup(t.Context(), folder))
	return func() { require.NoError(t, m.Restore(t.Context(), folder)) }
}

func TestARestoreFromASnapshotIsAnotherHistory(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.Secure)
	reader := db.Server.URLAs(db.NewUser("secret", "read"))
	db.Insert("c", `{"_id": 1}`)
	restore := backUp(t, db.Server.Members[0])

	stopped, running := newFollower(t, db, reader), newFollower(t, db, reader)
	require.Len(t, stopped.mustFollow(func() { db.Insert("c", `{"_id": 2}`) }), 1)
	noChangeRead := newFollower(t, db, db.Server.URL())
	stopped.src.Scope.Names = []string{"other"}
	require.Empty(t, stopped.mustFollow(func() {}), "a scope that hides the last change is no other history")

	changes, err := running.follow(func() {
		restore()
		db.Insert("c", `{"_id": 3}`)
		// Once its client is connected again, the driver resumes with no error.
		harness.Eventually(t, func() error { return running.src.Database.Client().Ping(t.Context(), nil) })
	})
	require.ErrorContains(t, err, "lacks the change of")
	require.Len(t, changes, 1, "nothing of the new history is passed on")
	stopped.requireOtherHistory("lacks the change of")
	noChangeRead.requireOtherHistory("its oplog has no entry")
}

// newPrivateByZone is newByZone on a cluster of its own, where nothing else lies on shard1.
func newPrivateByZone(t *testing.T) *harness.Database {
	t.Helper()
	db := harness.NewPrivateDatabase(t, harness.TwoShards)
	for _, name := range []string{db.Name(), "harness"} {
		db.Admin(fmt.Sprintf(`{"enableSharding": %q, "primaryShard": "shard0"}`, name))
	}
	shard(db, `{"zone": 1}`)
	db.Admin(fmt.Sprintf(`{"split": "%s.c", "middle": {"zone": 100}}`, db.Name()))
	// The chunk can come back only once its orphans are gone.
	noDelay := harness.Doc(t, `{"setParameter": 1, "orphanCleanupDelaySecs": 0}`)
	for _, m := range db.Server.Members {
		require.NoError(t, m.Client.Database("admin").RunCommand(t.Context(), noDelay).Err())
	}
	db.MoveChunk("c", `{"zone": 100}`, "shard1")
	return db
}

// removeShard removes shard1.
func removeShard(t *testing.T, db *harness.Database) {
	t.Helper()
	db.Admin(`{"balancerStart": 1}`)
	harness.Eventually(t, func() error {
		reply := db.Admin(`{"removeShard": "shard1"}`)
		if reply.Lookup("state").StringValue() != "completed" {
			return fmt.Errorf("the shard is still there: %v", reply)
		}
		return nil
	})
}

func TestAShardThatIsRestoredOrRemovedIsAnotherHistory(t *testing.T) {
	t.Parallel()
	db := newPrivateByZone(t)
	restore := backUp(t, db.Server.Members[1])
	restored := newFollower(t, db, db.Server.URL())
	require.Len(t, restored.mustFollow(func() { db.Insert("c", `{"_id": 1, "zone": 100}`) }), 1)
	restored.mustFollow(func() {})
	restore()
	restored.requireOtherHistory("lacks the change of")

	stopped := newFollower(t, db, db.Server.URL())
	require.Equal(t, localserver.ShardNames(), stopped.history.Shards)
	db.Insert("c", `{"_id": 2, "zone": 100}`)
	onTheShard, err := stopped.src.Now(t.Context())
	require.NoError(t, err)
	db.Delete("c", `{}`)
	db.Run(`{"drop": "c"}`)
	removeShard(t, db)
	for _, known := range [][]string{localserver.ShardNames(), {"shard0"}} {
		stopped.history.Shards = known
		_, err = stopped.follow(func() {})
		require.ErrorAs(t, err, new(*cdc.LostError))
	}

	passed := newFollower(t, db, db.Server.URL())
	passed.history = changestream.History{LastChange: onTheShard, Shards: localserver.ShardNames()}
	passed.mustFollow(func() {})
	require.Equal(t, []string{"shard0"}, passed.history.Shards, "a removal before the position loses nothing")
}

func TestNewKeysAndUUIDsAreReportedBeforeTheirChanges(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, cluster)
	db.Admin(fmt.Sprintf(`{"enableSharding": %q, "primaryShard": "shard0"}`, db.Name()))
	f := newFollower(t, db, db.Server.URL())
	id := 0
	// after makes a change to the collection, inserts a document, and returns both.
	after := func(restructure func()) (event, insert cdc.Change) {
		id++
		changes := f.mustFollow(func() {
			restructure()
			db.Insert("c", fmt.Sprintf(`{"_id": %d, "a": 1, "b": 1}`, id))
		})
		event, insert = changes[max(0, len(changes)-2)], changes[len(changes)-1]
		require.Equal(t, insert.UUID, insert.Collection.UUID)
		return event, insert
	}
	event, last := after(func() { db.Run(`{"create": "c"}`) })
	if db.Server.AtLeast(6, 0) {
		require.Equal(t, cdc.Create, event.Operation)
		require.Equal(t, last.UUID, event.Collection.UUID)
	}
	requireRekey := func(restructure func(), key ...string) {
		t.Helper()
		event, insert := after(restructure)
		require.Equal(t, cdc.Rekey, event.Operation)
		require.Equal(t, last.UUID, event.UUID)
		require.Equal(t, insert.UUID, event.Collection.UUID)
		require.Equal(t, key, event.Collection.ShardKey)
		last = insert
	}
	if db.Server.AtLeast(8, 0) {
		requireRekey(func() { movePrimary(db) })
	}
	db.Run(`{"createIndexes": "c", "indexes": [{"key": {"a": 1, "b": 1}, "name": "ab"}]}`)
	requireRekey(func() { shard(db, `{"a": 1}`) }, "a")
	requireRekey(func() {
		db.Admin(fmt.Sprintf(`{"refineCollectionShardKey": "%s.c", "key": {"a": 1, "b": 1}}`, db.Name()))
	}, "a", "b")
}

func movePrimary(db *harness.Database) {
	migrating.Lock()
	defer migrating.Unlock()
	db.Admin(fmt.Sprintf(`{"movePrimary": %q, "to": "shard1"}`, db.Name()))
}

// Before 8.0 the server reports it as a drop, on which a sink may clear its rows.
func TestMovePrimaryIsFollowedByACopy(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, cluster)
	db.Admin(fmt.Sprintf(`{"enableSharding": %q, "primaryShard": "shard0"}`, db.Name()))
	db.Insert("c", `{"_id": 1}`)
	p := startCopied(db, `{control_events: true}`)
	movePrimary(db)
	db.Insert("c", `{"_id": 2}`)
	p.WaitCaughtUp()
	harness.Eventually(t, func() error {
		operations := p.Sink.Messages().Meta("operation")
		// The first three are those of the first copy.
		if since := operations[max(3, slices.Index(operations, "drop")):]; !slices.Contains(since, "snapshot_end") {
			return fmt.Errorf("no copy has ended since the move: %v", operations)
		}
		return nil
	})
	p.WaitConverged("c")
}
