package topology_test

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestALongReadMaxWaitDoesNotHoldUpAStartThroughMongos(t *testing.T) {
	db := newSharded(t, `{"_id": 1}`)
	db.Fill("c", 3, harness.Numbered)
	startCopied(db, `{read_max_wait: 10m}`)
}

func TestAChunkMovesDuringACopyAndLeavesOrphans(t *testing.T) {
	const count = 200
	db := newSharded(t, `{"_id": 1}`)
	db.Fill("c", count, harness.Numbered)
	during := pipeline(db, `{}`)
	blockedCopy(during)

	moveFrom(db, `{"_id": 100}`)
	db.Update("c", `{"_id": 150}`, incrementN)
	db.Delete("c", `{"_id": 151}`)
	during.Sink.Release()
	during.WaitCopied()
	// One shard is idle from here on.
	db.Update("c", `{"_id": 1}`, incrementN)
	got := during.WaitCaughtUp()
	require.NoError(t, during.Replica.Diff("c"))
	require.LessOrEqual(t, len(got), count+3)
	require.Equal(t, []string{"update", "delete", "update"}, got[len(got)-3:].Meta("operation"))
	require.Empty(t, got.Where("operation", "insert"), "a migration is no change")

	stats := db.Run(`{"collStats": "c"}`).Lookup("shards", "shard0").Document()
	orphans, _ := stats.Lookup("numOrphanDocs").AsInt64OK()
	require.True(t, orphans > 0 || stats.Lookup("count").AsInt64() == count, "shard0 has no orphans: %v", stats)
	after := pipeline(db, `{snapshot_parallelism: 4, backfills: [{id: b, collection: c, filter: '{"_id": {"$gte": 150, "$lt": 152}}'}]}`)
	after.RunFor(120)
	after.Start()
	require.Len(t, after.WaitCopied(), count)
	require.NoError(t, after.Replica.Diff("c"))
}

func TestTwinsArriveUnderTheirOwnKeys(t *testing.T) {
	db := newByZone(t)
	db.Insert("c", `{"_id": 1, "zone": 1}`, `{"_id": 1, "zone": 100}`, `{"_id": 2, "zone": 100}`)
	want := []string{zoneKey(1, 1), zoneKey(100, 1), zoneKey(100, 2)}
	p := pipeline(db, `{read_batch_size: 1}`)
	p.RunFor(1)
	p.Start()
	copied := len(p.WaitCopied())
	require.ElementsMatch(t, want, p.Replica.Keys("c"))

	db.Update("c", `{}`, incrementN)
	require.ElementsMatch(t, want, p.WaitCaughtUp()[copied:].Meta("document_key"))
	require.NoError(t, p.Replica.Diff("c"))

	p.Stop()
	db.Update("c", `{"_id": 1, "zone": 1}`, incrementN)
	db.Delete("c", `{"_id": 1, "zone": 1}`)
	p.Start()
	require.Equal(t, []string{"true", ""}, p.WaitCaughtUp()[copied+3:].Meta("document_missing"), "the twin is another document")
	require.NoError(t, p.Replica.Diff("c"))
}

func TestKeysMatchAcrossPhases(t *testing.T) {
	t.Parallel()
	for _, key := range []string{`{"b.x": 1, "a": 1}`, `{"_id": 1, "a": 1}`, `{"_id": "hashed"}`, ""} {
		t.Run(cmp.Or(key, "unsharded"), func(t *testing.T) {
			db := newSharded(t, key)
			const count = 30
			db.Fill("c", count, func(i int) any {
				return fmt.Sprintf([]string{`{"_id": %d, "a": 1, "b": {"x": "s"}}`, `{"_id": "%d", "a": null}`, `{"_id": {"k": %d}}`}[i%3], i)
			})
			p := pipeline(db, `{snapshot_parallelism: 2, read_batch_size: 4}`)
			p.RunFor(count / 2)
			p.Start()
			copied := len(p.WaitCopied())
			read := p.Replica.Keys("c")
			require.Len(t, read, count)

			db.Update("c", `{}`, incrementN)
			require.ElementsMatch(t, read, p.WaitCaughtUp()[copied:].Meta("document_key"))
			require.NoError(t, p.Replica.Diff("c"))
		})
	}
}

func TestACollectionShardedWhileItIsCaptured(t *testing.T) {
	db := newSharded(t, "")
	db.Run(`{"createIndexes": "c", "indexes": [{"key": {"zone": 1}, "name": "zone"}]}`)
	p, reader := pipeline(db, `{}`), pipeline(db, `{}`)
	reader.Setf(`{url: %q}`, db.Server.URLAs(db.NewUser("secret", "read")))
	for _, p := range []*harness.Pipeline{p, reader} {
		p.Start()
		p.WaitCopied()
	}
	// Until then no delete can be half of a move, whoever the user is.
	db.Insert("c", `{"_id": 1}`)
	reader.Stop()
	db.Transact(func(ctx context.Context) error {
		_, err := db.Collection("c").DeleteOne(ctx, bson.M{"_id": 1})
		return err
	})
	db.Insert("c", `{"_id": 1}`)
	reader.Start()
	require.Equal(t, []string{"insert", "delete", "insert"}, reader.WaitCaughtUp().Meta("operation"))
	db.Delete("c", `{}`)
	p.Sink.WaitCount(4)
	reader.Sink.WaitCount(4)

	shard(db, `{"zone": 1}`)
	db.Insert("c", `{"_id": 1, "zone": 1}`)
	p.Sink.WaitFor(func(m harness.Message) bool { return m.Key() == zoneKey(1, 1) })
	change(t, db, `{"_id": 1, "zone": 1}`, `{"$set": {"zone": 2}}`)
	// The sweep of the old keys runs beside the stream.
	changes := p.WaitCaughtUp()[4:].Where("snapshot_reason", "")
	require.Equal(t, []string{zoneKey(1, 1), zoneKey(1, 1), zoneKey(2, 1)}, changes.Meta("document_key"))
	p.WaitConverged("c")
	reader.WaitConverged("c")
}

func TestAReadOnlyUserOnAShardedCluster(t *testing.T) {
	db := newByZone(t)
	db.Fill("c", 40, func(i int) any { return bson.M{"_id": i, "zone": 5 * i} })
	p := pipeline(db, `{snapshot_parallelism: 4}`)
	p.Setf(`{url: %q}`, db.Server.URLAs(db.NewUser("secret", "read")))
	p.RunFor(15)
	p.Start()
	p.WaitCopied()
	change(t, db, `{"_id": 0, "zone": 0}`, incrementN)
	change(t, db, `{"_id": 1, "zone": 5}`, `{"$set": {"zone": 6}}`)
	change(t, db, `{"_id": 2, "zone": 10}`, `{"$set": {"zone": 110}}`)
	change(t, db, `{"_id": 30, "zone": 150}`, `{"$set": {"zone": 50}}`)
	db.Delete("c", `{"_id": 3}`)
	p.WaitCaughtUp()
	require.NoError(t, p.Replica.Diff("c"))
	require.Zero(t, p.Metric("mongodb_cdc_errors_total"))

	// Only from 8.0 on may the role learn the shard key.
	known := db.Server.AtLeast(8, 0)
	require.Equal(t, known, !strings.Contains(p.Logs(), "may not learn the shard key"))
	for _, m := range p.Sink.Messages() {
		require.Equal(t, known, strings.Contains(m.Key(), "zone"), m)
	}
	if !known {
		p.Stop()
		p.Set(`{gap_repair: {known_keys: {generate: {count: 1, mapping: 'root = {}'}}}}`)
		require.NoError(t, p.Launch())
		p.WaitLog("gap_repair.known_keys", "grant find on config.collections")
	}
}

func TestResumingThroughMongos(t *testing.T) {
	db := newByZone(t)
	p := pipeline(db, `{collections: [b, c], stream_snapshot: false, control_events: true}`)
	p.Mark()
	db.Insert("b", `{"_id": 1}`, `{"_id": 2}`)
	p.RunFor(1)

	// The position is now an event that the filter hides.
	p.Set(`{collections: [c]}`)
	db.Insert("c", `{"_id": 1, "zone": 100}`)
	db.Run(`{"dropDatabase": 1}`)
	db.Insert("c", `{"_id": 2}`)
	p.Start()
	got := p.WaitCaughtUp()
	require.Equal(t, []string{"b", "c", "c"}, got.Where("operation", "insert").Meta("collection"))
	require.NotEmpty(t, got.Where("operation", "drop_database"))
	require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
}
