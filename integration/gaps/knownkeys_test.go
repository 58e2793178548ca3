package gaps_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

// splitLines reads lines of a collection, or "-" for none, a space and a key.
const splitLines = `processors: [{mapping: "let line = content().string().split(\" \")\nmeta collection = if $line.0 != \"-\" { $line.0 }\nroot = $line.index(1)"}]`

// forgetful leaves the deletes of a gap to what is under test.
const forgetful = `remembered_keys: 0`

// lister serves the keys of a pipeline's replica as its known_keys.
type lister struct {
	listings atomic.Int32
	// While held is set, a listing stays open after its last key.
	held    atomic.Bool
	release chan struct{}
}

func (p *pipeline) listFromReplica(changedAt string, collections ...string) *lister {
	l := &lister{release: make(chan struct{})}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, name := range collections {
			for _, key := range p.Replica.Keys(name) {
				fmt.Fprintln(w, name, key)
			}
		}
		held := l.held.Load()
		if l.listings.Add(1); held {
			_ = http.NewResponseController(w).Flush() // fails only when the pipeline is gone
			select {
			case <-l.release:
			case <-r.Context().Done():
			case <-p.t.Context().Done():
			}
		}
	}))
	p.t.Cleanup(server.Close)
	p.Setf(`gap_repair: {changed_at: %s, known_keys: {http_client: {url: %q, stream: {enabled: true, reconnect: false}}, %s}}`, changedAt, server.URL, splitLines)
	p.Set(forgetful)
	return l
}

func (l *lister) waitListings(t *testing.T, n int32) {
	t.Helper()
	harness.Eventually(t, func() error {
		if have := l.listings.Load(); have < n {
			return fmt.Errorf("want %d listings; have %d", n, have)
		}
		return nil
	})
}

func TestKnownKeysRecoverTheDeletesOfEachGap(t *testing.T) {
	s := newScene(t)
	ids := []string{
		`null`, `{"$minKey": 1}`, `true`, `1.5`, `{"$numberLong": "9007199254740993"}`, `{"$numberDecimal": "2.50"}`, `"$a"`, `"65f1a0000000000000000001"`,
		`{"$oid": "65f1a0000000000000000001"}`, `{"$uuid": "00112233-4455-6677-8899-aabbccddeeff"}`, `{"$binary": {"base64": "AQ==", "subType": "00"}}`,
		`{"$date": "2020-01-01T00:00:00Z"}`, `{"$timestamp": {"t": 1, "i": 1}}`, `{"b": 1, "a": "x"}`, `{"b": 2, "a": "x"}`, `"kept"`,
	}
	s.Fill("orders", len(ids), func(i int) any { return fmt.Sprintf(`{"_id": %s, "n": %d}`, ids[i], i) })
	names := []string{"orders", "emptied", "dropped"}
	s.Fill("emptied", 2, order)
	s.Fill("dropped", 2, order)
	p := s.pipeline(`{collections: [orders, emptied, dropped], stream_snapshot: true}`)
	l := p.listFromReplica("{}", names...)
	p.run()
	assert.Zero(t, l.listings.Load(), "there is no listing without a gap")

	s.Delete("orders", `{"n": {"$mod": [2, 1], "$lt": 15}}`)
	s.Delete("emptied", `{}`)
	s.Run(`{"drop": "dropped"}`)
	s.RollOplog()
	assert.Len(t, keysOf(p.run(), "delete"), 7+2+2)
	require.NoError(t, p.Replica.Diff(names...))

	s.Delete("orders", `{"n": {"$lt": 15}}`)
	s.RollOplog()
	assert.Len(t, keysOf(p.run(), "delete"), 8)
	require.NoError(t, p.Replica.Diff(names...))
	assert.EqualValues(t, 2, l.listings.Load())
}

func TestKnownKeysFindWhatTheRememberedKeysCannot(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 4, order)
	p := s.pipeline(`stream_snapshot: true`)
	list := p.listFromFile("")
	p.Set(`remembered_keys: null`)
	p.run()
	s.Delete("orders", `{"_id": 1}`)
	s.RollOplog()

	// This input never sent the row 9.
	list(key(0) + "\n" + key(9))
	assert.Equal(t, keys(1, 9), keysOf(p.run(), "delete"))
	assert.NotContains(t, p.Logs(), "level=ERROR")
}

func TestABackfillThatKeepsFailingHoldsUpNoRepair(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 4, order)
	p := s.pipeline(`stream_snapshot: true`)
	p.listFromReplica("{}", "orders")
	p.run()
	s.Delete("orders", `{"_id": 1}`)
	s.RollOplog()

	p.Set(`backfills: [{id: bad, collection: orders, filter: '{"$expr": {"$divide": [1, "$_id"]}}'}]`)
	p.Start()
	p.waitMetric(2, "mongodb_cdc_errors_total", `kind="copy"`)
	p.WaitConverged("orders")
}

func TestAKeyInsertedAgainDuringTheRepairIsThereAtTheEnd(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 4, order)
	p := s.pipeline(`stream_snapshot: true`)
	p.MaxInFlight = 4
	l := p.listFromReplica("{}", "orders")
	p.run()
	s.Delete("orders", `{"_id": {"$gt": 0}}`)
	s.RollOplog()

	// One comes back between the listing and the check, and one while its delete is in flight.
	l.held.Store(true)
	p.Start()
	l.waitListings(t, 1)
	s.Insert("orders", order(1))
	require.Equal(t, keys(1), keysOf(p.WaitCaughtUp(), "insert"), "changes flow during the listing")
	p.Sink.Block()
	close(l.release)
	p.Sink.WaitBlocked()
	s.Insert("orders", order(2))
	p.waitMetric(2, "mongodb_cdc_messages_total", `operation="insert"`)
	p.Sink.Release()

	p.settle()
	assert.Equal(t, keys(2, 3), keysOf(p.Sink.Messages(), "delete"))
	assert.Equal(t, keys(0, 1, 2), p.Replica.Keys("orders"))
}

func TestAnInterruptedListingStartsAgain(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 100, order)
	p := s.pipeline(smallBatches, `stream_snapshot: true`)
	l := p.listFromReplica("{orders: updatedAt}", "orders")
	p.run()
	s.Delete("orders", `{"_id": {"$gte": 40}}`)
	s.RollOplog()

	l.held.Store(true)
	p.StartBinary()
	l.waitListings(t, 1)
	p.waitStored("with only the keys left", func(c *checkpoint.Checkpoint) bool { return len(harness.Copies(&c.State)) == 0 && len(c.Jobs) > 0 })
	p.Kill()
	p.Start()
	l.waitListings(t, 2)
	p.WaitLog("Listing the known keys: 100 so far")
	p.Stop()
	require.Len(t, p.Sink.Messages(), 100, "no key is checked before the listing has ended")

	l.held.Store(false)
	p.Sink.BlockAfter(120)
	p.StartBinary()
	p.Sink.WaitBlocked()
	p.Kill()
	p.Sink.Release()

	assert.Len(t, keysOf(p.run(), "delete"), 40)
	require.NoError(t, p.Replica.Diff("orders"))
}

func TestACollectionRenamedAwayAfterTheGapLosesNoKey(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 3, order)
	p := s.pipeline(`stream_snapshot: true`)
	l := p.listFromReplica("{}", "orders")
	p.run()
	s.RollOplog()

	l.held.Store(true)
	p.Start()
	p.WaitLog("Listing the known keys: 3 so far")
	s.Admin(fmt.Sprintf(`{"renameCollection": "%[1]s.orders", "to": "%[1]s.archive"}`, s.Name()))
	close(l.release)

	p.settle()
	p.WaitLog("level=ERROR", "was dropped, renamed or created while its keys were checked")
	p.WaitLog("level=WARN", "did not go in the gap; its keys are not deleted")
	assert.Empty(t, keysOf(p.Sink.Messages(), "delete"))
}

func TestKnownKeysOnShardsTellTwinsApart(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, localserver.Options{Topology: localserver.TwoShards, TinyOplog: true})
	shards := localserver.ShardNames()
	db.Admin(fmt.Sprintf(`{"enableSharding": %q, "primaryShard": %q}`, db.Name(), shards[0]))
	db.Admin(fmt.Sprintf(`{"shardCollection": "%s.orders", "key": {"zone": 1}}`, db.Name()))
	db.Admin(fmt.Sprintf(`{"split": "%s.orders", "middle": {"zone": 10}}`, db.Name()))
	db.MoveChunk("orders", `{"zone": 10}`, shards[1])
	db.Insert("orders", `{"_id": 1, "zone": 1}`, `{"_id": 1, "zone": 11}`, `{"_id": 2, "zone": 2}`, `{"_id": 3, "zone": 13}`, `{"_id": 4}`)
	p := newPipeline(t, db, `stream_snapshot: true`)
	p.listFromReplica("{}", "orders")
	p.run()

	db.Delete("orders", `{"_id": 1, "zone": 11}`)
	db.Replace("orders", `{"_id": 2, "zone": 2}`, `{"_id": 2, "zone": 12}`)
	db.RollOplog()

	assert.ElementsMatch(t, []string{
		`{"zone":{"$numberInt":"11"},"_id":{"$numberInt":"1"}}`,
		`{"zone":{"$numberInt":"2"},"_id":{"$numberInt":"2"}}`,
	}, keysOf(p.run(), "delete"))
	require.NoError(t, p.Replica.Diff("orders"))
}
