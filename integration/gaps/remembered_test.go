package gaps_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
)

// oddIDs are _ids that a query or a comparison could confuse or miss.
var oddIDs = []string{
	`null`, `{"$minKey": 1}`, `{"$maxKey": 1}`, `true`, `false`, `1.5`, `{"$numberDouble": "NaN"}`, `{"$numberDouble": "-0.0"}`, `{"$numberDouble": "Infinity"}`,
	`{"$numberLong": "9007199254740993"}`, `9007199254740992.0`, `{"$numberDecimal": "2.50"}`, `{"$numberDecimal": "0.1"}`, `0.1`,
	`""`, `"$a"`, `"a\u0000b"`, `"a"`, `"A"`, `{"$symbol": "s"}`, `{"$code": "f()"}`, `"65f1a0000000000000000001"`, `{"$oid": "65f1a0000000000000000001"}`,
	`{"$uuid": "00112233-4455-6677-8899-aabbccddeeff"}`, `{"$binary": {"base64": "ABEiM0RVZneImaq7zN3u/w==", "subType": "03"}}`, `{"$binary": {"base64": "AQ==", "subType": "02"}}`,
	`{"$date": "2020-01-01T00:00:00Z"}`, `{"$timestamp": {"t": 1, "i": 1}}`, `{}`, `{"b": 1, "a": "x"}`, `{"a": "x", "b": 1}`, `{"a": [1, {"b": null}]}`,
	`{"a.b": 1}`, `{"$ref": "users", "$id": 1}`,
}

func withOddID(i int) any { return fmt.Sprintf(`{"_id": %s, "n": %d}`, oddIDs[i], i) }

// requireExactDeletes runs the pipeline, which must converge by deleting just the
// rows that are gone at the end, each once.
func (p *pipeline) requireExactDeletes(want int, collections ...string) {
	p.t.Helper()
	deletes := p.run().Where("operation", "delete")
	require.NoError(p.t, p.Replica.Diff(collections...))
	for _, m := range deletes {
		require.NotContains(p.t, p.Replica.Keys(m.Collection()), m.Key(), "a delete of a document that exists")
	}
	require.Len(p.t, deletes, want)
	require.NotContains(p.t, p.Logs(), "level=ERROR")
}

func TestTheDeletesOfAGapAreRecoveredWhateverTheKey(t *testing.T) {
	s := newScene(t)
	names := []string{"copied", "streamed", "numbers", "caseless", "again"}
	s.Fill("copied", len(oddIDs), withOddID)
	s.Insert("numbers", `{"_id": 1}`, `{"_id": 2.0}`, `{"_id": {"$numberLong": "3"}}`, `{"_id": {"n": 4}}`, `{"_id": 5.0}`, `{"_id": {"$numberDecimal": "6.0"}}`)
	s.Run(`{"create": "caseless", "collation": {"locale": "en", "strength": 1}}`)
	s.Insert("caseless", `{"_id": "Kept"}`, `{"_id": "gone"}`, `{"_id": "recased"}`, `{"_id": {"name": "Zoë"}}`)
	s.Fill("again", 4, order)
	p := s.pipeline(`{collections: [copied, streamed, numbers, caseless, again], stream_snapshot: true}`)
	p.Start()
	p.settle()
	s.Fill("streamed", len(oddIDs), withOddID)
	s.Delete("again", `{"_id": 0}`)
	s.Insert("again", order(0))
	p.settle()
	p.Stop()

	s.Delete("copied", `{"n": {"$mod": [2, 0]}}`)
	s.Delete("streamed", `{"n": {"$mod": [2, 1]}}`)
	s.Delete("numbers", `{"_id": {"$ne": 5}}`)
	s.Insert("numbers", `{"_id": 1.0}`, `{"_id": {"$numberLong": "2"}}`, `{"_id": 3}`, `{"_id": {"n": 4.0}}`, `{"_id": {"$numberDecimal": "6.00"}}`)
	s.Delete("caseless", `{"_id": {"$in": ["gone", "recased"]}}`)
	s.Insert("caseless", `{"_id": "RECASED"}`)
	s.Delete("again", `{"_id": {"$in": [1, 2]}}`)
	s.Insert("again", order(1))
	s.RollOplog()
	p.requireExactDeletes(len(oddIDs)+5+2+1, names...)

	// The keys now come from a listing of the source.
	p.Start()
	p.waitStored("with the keys listed anew", isTidy)
	p.Stop()
	s.Delete("copied", `{}`)
	s.Delete("caseless", `{"_id": "recased"}`)
	s.RollOplog()
	p.requireExactDeletes(len(oddIDs)/2+1, names...)
}

func TestAnInsertThatNoCheckpointCoversIsRemembered(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 1, order)
	p := s.pipeline(`stream_snapshot: true`)
	p.run()
	p.Set(`checkpoint_interval: 1h`)
	p.StartBinary()
	s.Insert("orders", order(1))
	p.Sink.WaitCount(2)
	p.Kill()
	s.Delete("orders", `{"_id": 1}`)
	s.RollOplog()

	p.Set(`checkpoint_interval: 100ms`)
	p.requireExactDeletes(1, "orders")
}

func TestASweepReportsProgressAndGoesOnAfterSIGKILL(t *testing.T) {
	t.Parallel()
	const documents, deleted = 24_000, 240
	db := harness.NewPrivateDatabase(t, harness.TinyOplog)
	generate(db, documents)
	p := newPipeline(t, db, `{stream_snapshot: true, gap_repair: {changed_at: {orders: updatedAt}}}`)
	p.run()
	db.Delete("orders", `{"_id": {"$mod": [100, 0]}}`)
	db.RollOplog()

	p.Sink.RejectAfter(documents + deleted - 10)
	p.StartBinary()
	var job checkpoint.Job
	p.waitStored("part-way through a sweep", func(c *checkpoint.Checkpoint) bool {
		job, _ = c.Job(checkpoint.JobID{Kind: checkpoint.SweepKeys})
		return job.Done > 0
	})
	p.WaitLog("Checking the remembered keys: ", "of about 24000 keys")
	p.Kill()
	p.Sink.Decide(nil)

	assert.LessOrEqual(t, len(p.run()), deleted-int(job.Done)/100+5, "what was stored as done is not done again")
	p.WaitLog("Checked the ", " remembered keys, and emitted a delete for ")
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(keysOf(p.Sink.Messages(), "delete")))), deleted)
	require.NoError(t, p.Replica.Diff("orders"))
}

func TestOnDropDecidesWhenTheRowsOfACollectionGo(t *testing.T) {
	t.Parallel()
	for onDrop, left := range map[string][]string{"keep": keys(0, 1), "delete": nil} {
		t.Run(onDrop, func(t *testing.T) {
			s := newScene(t)
			names := []string{"c_dropped", "c_renamed", "c_in_gap"}
			for _, name := range append(names, "orders") {
				s.Fill(name, 2, order)
			}
			p := s.pipeline(`{collection_patterns: ["c_.*"], stream_snapshot: true}`, "on_drop: "+onDrop)
			p.Start()
			p.settle()
			s.Run(`{"drop": "c_dropped"}`)
			s.Admin(fmt.Sprintf(`{"renameCollection": "%[1]s.c_renamed", "to": "%[1]s.archive"}`, s.Name()))
			p.settle()
			assert.Equal(t, left, p.Replica.Keys("c_dropped"))
			assert.Equal(t, left, p.Replica.Keys("c_renamed"))
			p.Stop()

			// The delete has the keys listed anew, which must not lose those of the rows that stay.
			s.Run(`{"drop": "c_in_gap"}`)
			s.Delete("orders", `{"_id": 0}`)
			s.RollOplog()
			p.Start()
			p.settle()
			p.waitStored("with the keys listed anew", isTidy)
			for _, name := range names {
				assert.Equal(t, left, p.Replica.Keys(name), name)
				s.Insert(name, order(1), order(2))
			}
			p.WaitConverged(append(names, "orders")...)
			assert.NotContains(t, p.Logs(), "level=ERROR")
		})
	}
}
