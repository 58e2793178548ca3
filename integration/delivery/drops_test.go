package delivery_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func rename(db *harness.Database, from, to string) {
	db.Admin(fmt.Sprintf(`{"renameCollection": "%[1]s.%[2]s", "to": "%[1]s.%[3]s", "dropTarget": true}`, db.Name(), from, to))
}

func TestCaptureGoesOnAfterDropsAndRenames(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 0}`)
	db.Insert("staged", `{"_id": 3}`)
	p := pipeline(db, `{stream_snapshot: true}`)
	p.Start()
	p.WaitCopied()

	db.Run(`{"drop": "c"}`)
	db.Insert("c", `{"_id": 1}`)
	p.WaitLog(`Collection \"c\" was dropped`)
	p.WaitConverged("c")
	rename(db, "c", "away")
	db.Insert("away", `{"_id": 100}`)
	db.Insert("c", `{"_id": 2}`)
	p.WaitLog(`\"c\" was renamed to \"away\"`)
	p.WaitConverged("c")
	rename(db, "staged", "c")
	p.WaitLog(`\"staged\" was renamed to \"c\"`)
	p.WaitConverged("c")
	p.WaitCopied()

	db.Run(`{"dropDatabase": 1}`)
	p.WaitLog("Database", "was dropped")
	p.WaitCaughtUp()
	// The stream is open again by now. One that spins would open cursor after cursor.
	opened := db.FailCommand(harness.Failure{Commands: []string{"aggregate"}, Stall: time.Millisecond})
	p.WaitCaughtUp()
	db.Insert("c", `{"_id": 4}`)
	p.WaitConverged("c")
	require.Zero(t, opened.Hits())
	// Sweeps in quick succession may repeat a delete.
	deleted := p.Sink.Messages().Where("operation", "delete").Meta("document_key")
	require.Equal(t, keys(0, 4), slices.Compact(slices.Sorted(slices.Values(deleted))))
	got := slices.DeleteFunc(slices.Clone(p.Sink.Messages()), func(m harness.Message) bool { return m.Operation() == "delete" })
	require.Equal(t, keys(0, 5), got.Meta("document_key"))
	require.Equal(t, []string{"read", "insert", "insert", "read", "insert"}, got.Meta("operation"))
	require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
}

func TestARestartAtEachEventOfADroppedDatabase(t *testing.T) {
	db := newDatabase(t)
	db.Run(`{"create": "c"}`)
	stream, err := db.Watch(t.Context(), bson.A{})
	require.NoError(t, err)
	defer stream.Close(t.Context())
	stepwise := pipeline(db, `{control_events: true}`)
	stepwise.Mark()

	db.Insert("c", `{"_id": 1}`)
	db.Run(`{"dropDatabase": 1}`)
	db.Insert("c", `{"_id": 2}`)
	db.Run(`{"dropDatabase": 1}`)
	db.Insert("c", `{"_id": 3}`)
	want := []string{"insert", "drop", "drop_database", "insert", "drop", "drop_database", "insert"}

	for range want {
		stepwise.RunFor(1)
	}
	stepwise.Start()
	require.Equal(t, want, stepwise.WaitCaughtUp().Meta("operation"))

	// No message stands for the invalidate, so its token comes from the server.
	var invalidate bson.Raw
	for stream.Next(t.Context()) {
		invalidate = stream.Current
	}
	require.NoError(t, stream.Err())
	require.Equal(t, "invalidate", invalidate.Lookup("operationType").StringValue())
	p := pipeline(db, `{control_events: true}`)
	p.SetCheckpoint(invalidate.Lookup("_id").String())
	p.Start()
	require.Equal(t, want[3:], p.WaitCaughtUp().Meta("operation"))
	require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
}

func TestACollectionReplacedDuringItsCopy(t *testing.T) {
	db := newDatabase(t)
	db.Fill("c", 200, func(i int) any { return harness.Numbered(1000 + i) })
	db.Fill("staged", 30, harness.Numbered)
	p := pipeline(db, `{stream_snapshot: true, read_batch_size: 10, checkpoint_limit: 10}`)
	p.Sink.BlockAfter(10)
	p.Start()
	p.Sink.WaitBlocked()

	// Every _id of the new collection lies below the scan.
	rename(db, "staged", "c")
	p.Sink.Release()
	p.WaitCaughtUp()
	p.WaitCopied()
	p.Replica.Forget("c", func(doc bson.Raw) bool { return doc.Lookup("_id").AsInt64() >= 1000 })
	require.NoError(t, p.Replica.Diff("c"))
}
