package topology_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// startCopied returns a running pipeline that has copied the collection "c".
func startCopied(db *harness.Database, fields string) *harness.Pipeline {
	p := pipeline(db, fields)
	p.Start()
	p.WaitConverged("c")
	p.WaitCopied()
	return p
}

func TestARestoreFromASnapshotIsRepaired(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.Secure)
	// The dates say that nothing has changed, which a restore makes untrue.
	db.Fill("c", 4, func(i int) any { return fmt.Sprintf(`{"_id": %d, "n": 0, "at": {"$date": "2020-01-01T00:00:00Z"}}`, i) })
	reader := fmt.Sprintf(`{url: %q, gap_repair: {changed_at: {c: at}}}`, db.Server.URLAs(db.NewUser("secret", "read")))
	stopped, running := startCopied(db, reader), startCopied(db, reader)
	restore := backUp(t, db.Server.Members[0])
	db.Update("c", `{"_id": 1}`, incrementN)
	db.Delete("c", `{"_id": 2}`)
	db.Insert("c", `{"_id": "lost"}`)
	stopped.WaitConverged("c")
	running.WaitConverged("c")
	stopped.Stop()
	noChangeRead := startCopied(db, `{}`)
	noChangeRead.Stop()

	restore()
	db.Insert("c", `{"_id": "new"}`)
	stopped.Start()
	noChangeRead.Start()
	for _, p := range []*harness.Pipeline{stopped, running, noChangeRead} {
		p.WaitLog("restore from a snapshot")
		p.WaitConverged("c")
		require.Equal(t, 1, int(p.Metric("mongodb_cdc_gaps_total")))
	}
	stopped.Stop()
	stopped.Start()
	stopped.WaitCaughtUp()
	require.Zero(t, stopped.Metric("mongodb_cdc_gaps_total"), "the gap is found once")
}

func TestARestoreThatUndoesOnlyADropIsRepaired(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.Secure)
	db.Fill("c", 3, harness.Numbered)
	db.Fill("kept", 1, harness.Numbered)
	p := startCopied(db, fmt.Sprintf(`{url: %q, collections: [c, kept], on_drop: delete}`, db.Server.URLAs(db.NewUser("secret", "read"))))
	restore := backUp(t, db.Server.Members[0])
	db.Run(`{"drop": "c"}`)
	p.WaitConverged("c")
	p.Stop()

	restore()
	db.Insert("kept", `{"_id": "new"}`)
	p.Start()
	p.WaitLog("restore from a snapshot")
	p.WaitConverged("c", "kept")
}

func TestTheChangesOfARemovedShardAreRepaired(t *testing.T) {
	t.Parallel()
	db := newPrivateByZone(t)
	db.Insert("c", `{"_id": 1, "zone": 100}`, `{"_id": 2, "zone": 100}`)
	p := startCopied(db, `{}`)
	p.Stop()
	db.Update("c", `{"_id": 1}`, incrementN)
	db.Delete("c", `{"_id": 2}`)
	db.MoveChunk("c", `{"zone": 100}`, "shard0")
	removeShard(t, db)

	p.Start()
	p.WaitConverged("c")
	require.Equal(t, 1, int(p.Metric("mongodb_cdc_gaps_total")))
}

func TestAURLAtAnotherDeploymentDeletesNothing(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.Secure)
	other := harness.NewDatabase(t, cluster).Sibling(db.Name())
	other.Insert("c", `{"_id": "other"}`)
	db.Fill("c", 3, harness.Numbered)
	p := startCopied(db, `{}`)
	p.Stop()

	p.Setf(`{url: %q}`, other.Server.URL())
	p.Start()
	p.WaitLog("level=ERROR", "every delete is held back", "checkpoint accept")
	p.Sink.WaitFor(func(m harness.Message) bool { return m.Body == `{"_id":"other"}` })
	require.Empty(t, p.WaitCopied().Where("operation", "delete"))
	p.Stop()

	p.Setf(`{url: %q}`, db.Server.URL())
	p.Start()
	p.WaitConverged("c")
	require.Equal(t, []string{`{"_id":"other"}`}, p.Sink.Messages().Where("operation", "delete").Bodies())
}

func TestNewShardKeysLeaveOneRowForEachDocument(t *testing.T) {
	db := newSharded(t, "")
	db.Fill("c", 6, func(i int) any { return fmt.Sprintf(`{"_id": %d, "a": %d, "b": %d}`, i, i, i) })
	db.Run(`{"createIndexes": "c", "indexes": [{"key": {"a": 1, "b": 1}, "name": "ab"}]}`)
	running, stopped := startCopied(db, `{}`), startCopied(db, `{}`)
	stopped.Stop()

	commands := []string{`{"shardCollection": "%s.c", "key": {"a": 1}}`, `{"refineCollectionShardKey": "%s.c", "key": {"a": 1, "b": 1}}`}
	if db.Server.AtLeast(6, 0) {
		commands = append(commands, `{"reshardCollection": "%s.c", "key": {"b": 1}, "numInitialChunks": 1}`)
	}
	if db.Server.AtLeast(8, 0) {
		commands = append(commands, `{"unshardCollection": "%s.c", "toShard": "shard1"}`)
	}
	for i, command := range commands {
		migrating.Lock()
		db.Admin(fmt.Sprintf(command, db.Name()))
		migrating.Unlock()
		db.Update("c", `{"_id": 5}`, incrementN)
		db.Delete("c", fmt.Sprintf(`{"_id": %d}`, i))
		waitRows(t, running, `{}`, db)
	}
	stopped.Start()
	waitRows(t, stopped, `{}`, db)
}

func TestGainingTheRightToSeeTheShardKeyLeavesOneRowForEachDocument(t *testing.T) {
	db := newByZone(t)
	db.Insert("c", `{"_id": 1, "zone": 1}`, `{"_id": 2, "zone": 100}`, `{"_id": 3, "zone": 100}`)
	p := startCopied(db, fmt.Sprintf(`{url: %q}`, db.Server.URLAs(db.NewUser("secret", "read"))))
	if !db.Server.AtLeast(7, 0) {
		// Recent servers show the key to any reader.
		require.NotContains(t, p.Replica.Keys("c"), zoneKey(1, 1))
	}
	p.Stop()
	db.Update("c", `{"_id": 1}`, incrementN)
	db.Delete("c", `{"_id": 3}`)

	p.Setf(`{url: %q}`, db.Server.URL())
	p.Start()
	waitRows(t, p, `{}`, db)
	require.Equal(t, []string{zoneKey(1, 1), zoneKey(100, 2)}, p.Replica.Keys("c"))
}

func TestAnEditedFilterBringsTheDestinationIntoLine(t *testing.T) {
	db := newByZone(t)
	db.Fill("c", 12, func(i int) any { return fmt.Sprintf(`{"_id": %d, "zone": %d, "n": %d}`, i, i%2*100, i%3) })
	p := pipeline(db, `{}`)
	for _, query := range []string{`{}`, `{"n": 0}`, `{"n": {"$gt": 0}}`, `{}`} {
		p.Setf(`{filters: {c: %q}}`, query)
		p.Start()
		waitRows(t, p, query, db)
		// An update brings a document in, and the next sweep must know of it.
		db.Update("c", `{"_id": {"$lt": 3}}`, `{"$bit": {"n": {"xor": 1}}}`)
		waitRows(t, p, query, db)
		p.Stop()
	}
}
