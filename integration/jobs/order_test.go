package jobs

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// byFirstLetter orders the bodies that start alike.
const byFirstLetter = `ordering_key: '${! content().string().slice(0, 1) }'`

// versions lists the n of each change, by the _id of its document.
func versions(t *testing.T, events []string) map[int64][]int64 {
	all := map[int64][]int64{}
	for _, text := range events {
		doc := harness.Doc(t, text).Lookup("fullDocument").Document()
		id := doc.Lookup("_id").AsInt64()
		all[id] = append(all[id], doc.Lookup("n").AsInt64())
	}
	return all
}

func TestTheExamplesKeepEachDocumentInOrderThroughAnOutage(t *testing.T) {
	db := newDatabase(t)
	var (
		r  receiver
		up atomic.Bool
	)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if body, err := io.ReadAll(request.Body); err == nil && up.Load() {
			r.take(body)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(server.Close)
	dispatcher := example(t, db, "outbox-dispatch.yaml")
	dispatcher.Env = append(dispatcher.Env, "DISPATCH_URL="+server.URL)
	dispatcher.Start()
	example(t, db, "outbox.yaml").Start()

	want := map[int64][]int64{}
	write := func(from, to int64) {
		for n := from; n < to; n++ {
			for id := range int64(3) {
				if n == 0 {
					db.Insert("orders", bson.M{"_id": id, "n": n})
				} else {
					db.Replace("orders", bson.M{"_id": id}, bson.M{"n": n})
				}
				want[id] = append(want[id], n)
			}
		}
	}
	write(0, 4)
	waitCount(t, db, outbox, bson.M{"DispatchAttemptCount": bson.M{"$gte": 2}}, 3)
	write(4, 8)
	up.Store(true)
	write(8, 12)

	require.Equal(t, want, versions(t, r.wait(t, 36)))
	dispatcher.WaitLog("Cannot dispatch the record with MessageId")
	dispatcher.WaitLog(staged(t, db)[0].MessageID)
}

func TestABadRecordHoldsUpItsOwnKeyAlone(t *testing.T) {
	db := newDatabase(t)
	stage := newStager(t, db, byFirstLetter)
	// Enough wait behind the bad one to fill every page of waiting records.
	before, behind, others := numbered("b-", 3), numbered("b+", 30), []string{"x0", "y0", "x1", "y1", "z0"}
	require.NoError(t, stage(slices.Concat(before, []string{"bad"}, behind[:20], others[:2], behind[20:25], others[2:4])...))
	var r receiver
	r.dispatchHere(t, db, "initial_backoff: 1h, max_backoff: 1h")
	require.Equal(t, slices.Concat(before, others[:4]), r.wait(t, 7))

	// The bad record is removed, and those behind it still wait: a new one must too.
	db.Delete(outbox, bson.M{"MessageId": "bad"})
	require.NoError(t, stage(slices.Concat(behind[25:], others[4:])...))
	require.Equal(t, slices.Concat(before, others), r.wait(t, 8))

	_, err := db.Collection(outbox).UpdateMany(t.Context(), bson.M{"DispatchedAtUtc": nil}, bson.M{"$currentDate": bson.M{"NextAttemptAtUtc": true}})
	require.NoError(t, err)
	require.Equal(t, behind, r.wait(t, 38)[8:])
}

func TestNoRecordOfAFailedArchiveCountsAsDispatched(t *testing.T) {
	db := newDatabase(t)
	good := numbered("m", 40)
	require.NoError(t, newStager(t, db, "")(slices.Insert(slices.Clone(good), 20, "bad")...))
	var r receiver
	stream(t, func(b *service.StreamBuilder) {
		require.NoError(t, b.AddInputYAML(component(db, "mongodb_outbox", "")))
		// After a split, the error names the first record of the archive, and clears the others.
		require.NoError(t, b.AddProcessorYAML("split: {size: 4}"))
		require.NoError(t, b.AddProcessorYAML("archive: {format: lines}"))
		require.NoError(t, b.AddBatchConsumerFunc(r.refusingBad))
	})

	waitCount(t, db, outbox, dispatched, len(good))
	waitCount(t, db, outbox, bson.M{"DispatchAttemptCount": bson.M{"$gt": 0}}, 1)
	require.Subset(t, strings.Fields(strings.Join(r.wait(t, 1), " ")), good)
	require.Equal(t, len(good), count(t, db, outbox, bson.M{"MessageId": bson.M{"$ne": "bad"}, "DispatchAttemptCount": 0}))
	require.Equal(t, 1, count(t, db, outbox, bson.M{"MessageId": "bad", "DispatchedAtUtc": nil}))
}

func TestARefusedRecordKeepsTheLaterOnesOfItsKeyFromBeingStaged(t *testing.T) {
	db := newDatabase(t)
	db.Run(`{"create": "outbox_messages", "validator": {"MessageId": {"$ne": "a1"}}}`)
	stage := newStager(t, db, byFirstLetter)
	all := []string{"a0", "b0", "a1", "b1", "a2", "b2"}

	require.ErrorContains(t, stage(all...), `MessageId "a1"`)
	require.Equal(t, []string{"a0", "b0", "b1", "b2"}, payloads(staged(t, db)))

	db.Run(`{"collMod": "outbox_messages", "validator": {}}`)
	require.NoError(t, stage(all...))
	require.Equal(t, []string{"a0", "b0", "b1", "b2", "a1", "a2"}, payloads(staged(t, db)))
}

func TestAFailedWriteIsRepeatedAndNotRejected(t *testing.T) {
	db := newDatabase(t)
	stage := newStager(t, db, "")
	const unknownError = 8
	db.FailCommand(harness.Failure{Commands: []string{"insert"}, Code: unknownError, Times: 2})
	require.NoError(t, stage("a", "b"))
	require.Equal(t, []string{"a", "b"}, payloads(staged(t, db)))
}

func TestAPatternLeavesOutWhatResourcesWrite(t *testing.T) {
	db := newDatabase(t)
	for _, written := range []string{outbox, audit, "seen"} {
		db.Insert(written, bson.M{"_id": "from an earlier run"})
	}
	db.Insert("z", bson.M{"_id": 1})
	// Only z's message gets to the resources, so no use builds them before the copy is planned.
	pipeline := fmt.Sprintf(`
http: {enabled: false}
input:
  %s
output:
  switch:
    cases:
      - check: '@collection != "z"'
        output: {reject: captured}
      - output:
          broker: {outputs: [{resource: staging}, {resource: auditing}, {cache: {target: seen, key: '${! @event_id }'}}]}
output_resources:
  - {label: staging, %s}
  - {label: auditing, %s}
cache_resources:
  - {label: checkpoints, file: {directory: %q}}
  - {label: seen, %s}`,
		component(db, "mongodb_cdc", `collection_patterns: [".*"], stream_snapshot: true, checkpoint_cache: checkpoints,
      document_mode: change_event, json_marshal_mode: canonical`),
		component(db, "mongodb_outbox", ""), component(db, "mongodb_audit", ""), t.TempDir(),
		fmt.Sprintf("mongodb: {url: %q, database: %q, collection: seen}", db.Server.URL(), db.Name()))
	path := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(path, []byte(pipeline), 0o600))
	p := harness.NewProcess(t, nil, "run", path)
	p.Launch() // asking /ready would build the outputs

	for _, written := range []string{outbox, audit, "seen"} {
		waitCount(t, db, written, bson.M{}, 2)
		require.NotRegexp(t, `Copying collection \W*`+written, p.Logs())
	}
	require.Regexp(t, `Copying collection \W*z`, p.Logs())
}
