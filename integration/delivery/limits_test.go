package delivery_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestCheckpointLimitBoundsTheMessagesInFlight(t *testing.T) {
	db := newDatabase(t)
	db.Fill("c", 200, harness.Numbered)
	p := pipeline(db, `{stream_snapshot: true, checkpoint_limit: 25, read_batch_size: 10}`)
	p.MaxInFlight = 64
	p.Sink.Block()
	p.Start()
	p.WaitLog("checkpoint_limit allows no more")
	offered := 0
	for _, batch := range p.Sink.Batches() {
		offered += len(batch)
	}
	require.Equal(t, 25, offered)
	require.InDelta(t, 25, p.Metric("mongodb_cdc_messages_in_flight"), 0)

	db.Update("c", `{}`, `{"$inc": {"n": 1}}`)
	p.Sink.Release()
	p.WaitConverged("c")
	for _, batch := range p.Sink.Batches() {
		require.LessOrEqual(t, len(batch), 25)
	}
}

// This is 4 MB documents under the default of 64 MiB, at a 32nd of the size. The
// backlog is still twice what the server puts in one reply.
func TestBufferBytesBoundsWhatIsReadBehindABlockedOutput(t *testing.T) {
	t.Parallel()
	const buffer, size, count, reply = 2 << 20, 128 << 10, 256, 16 << 20
	padding := strings.Repeat("x", size)
	for _, operation := range []string{"read", "insert", "update"} {
		t.Run(operation, func(t *testing.T) {
			t.Parallel()
			db := harness.NewDatabase(t, roomy)
			p := pipeline(db, fmt.Sprintf(`{buffer_bytes: "%d", stream_snapshot: %t, snapshot_parallelism: 4}`, buffer, operation == "read"))
			p.MaxInFlight = 64
			if operation == "insert" {
				p.Mark()
			}
			db.Fill("c", count, func(i int) any { return bson.M{"_id": i, "padding": padding} })
			if operation == "update" {
				p.Mark()
				db.Update("c", `{}`, `{"$inc": {"n": 1}}`)
			}
			operations := profile(t, db)

			p.Sink.Block()
			started := time.Now()
			p.Start()
			p.WaitLog("buffer_bytes allows no more")
			require.Positive(t, p.Metric("mongodb_cdc_bytes_in_flight"))
			require.LessOrEqual(t, p.Metric("mongodb_cdc_bytes_in_flight"), float64(buffer))
			read := int64(0)
			for _, op := range operations(fmt.Sprintf(`{"ns": "%s.c", "nreturned": {"$gt": 0}}`, db.Name())) {
				read += op.Lookup("responseLength").AsInt64()
			}
			if operation == "insert" { // the profiler does not see a change stream
				for _, stream := range idleStreams(t, db, started) {
					read += size * stream.Lookup("cursor", "nDocsReturned").AsInt64()
				}
			}
			// A copy knows the documents' size beforehand. The stream learns it
			// from its first reply.
			allowed := int64(buffer)
			if operation != "read" {
				allowed += reply
			}
			require.Positive(t, read)
			require.LessOrEqual(t, read, allowed)

			p.Sink.Release()
			require.ElementsMatch(t, keys(0, count), p.WaitCaughtUp().Where("operation", operation).Meta("document_key"))
		})
	}
}

// idleStreams waits until a change stream that was opened since a time is between
// two replies. An earlier run's is left out: its last getMore goes on after the
// run has stopped, and counts documents that nobody receives.
func idleStreams(t *testing.T, db *harness.Database, since time.Time) (streams []bson.Raw) {
	t.Helper()
	harness.Eventually(t, func() error {
		streams = current(t, db, bson.M{"ns": db.Name() + ".$cmd.aggregate", "type": "idleCursor", "cursor.createdDate": bson.M{"$gte": since}})
		if len(streams) == 0 {
			return errors.New("no change stream is idle")
		}
		return nil
	})
	return streams
}

func TestADocumentLargerThanBufferBytesPasses(t *testing.T) {
	db := newDatabase(t)
	large := func(i int) any {
		return bson.D{{Key: "_id", Value: i}, {Key: "padding", Value: strings.Repeat("x", 8<<10)}}
	}
	db.Fill("c", 3, large)
	p := pipeline(db, `{stream_snapshot: true, buffer_bytes: 1KiB}`)
	p.Start()
	p.WaitCopied()
	db.Insert("c", large(3))
	db.Update("c", `{}`, `{"$inc": {"n": 1}}`)
	require.Len(t, p.WaitCaughtUp(), 8)
	require.NoError(t, p.Replica.Diff("c"))
}

// Creating 2,000 collections takes the server a minute. These are several times
// the caps on cursors and connections, and the checkpoint's size is scaled up.
func TestManyCollectionsShareFewCursorsAndASmallCheckpoint(t *testing.T) {
	t.Parallel()
	const collections, each = 50, 6
	db := harness.NewDatabase(t, roomy)
	var names []string
	for i := range collections {
		names = append(names, fmt.Sprintf("tenant_%04d", i))
		db.Fill(names[i], each, harness.Numbered)
	}
	p := pipeline(db, `{collections: null, collection_patterns: ["tenant_.*"], stream_snapshot: true, read_batch_size: 2, checkpoint_limit: 2}`)
	requireBounded := func() {
		t.Helper()
		require.LessOrEqual(t, len(current(t, db, bson.M{"ns": bson.Regex{Pattern: "^" + db.Name()}, "cursor": bson.M{"$exists": true}})), 9)
		require.LessOrEqual(t, len(current(t, db, bson.M{"appName": db.Name()})), 20)
		stored, _ := p.Checkpoint()
		require.Less(t, len(stored)*2000/collections, 512<<10)
	}
	p.Sink.BlockAfter(collections * each / 2)
	p.Start()
	p.Sink.WaitBlocked()
	p.WaitStored(func(s *checkpoint.State) bool { return len(harness.Copies(s)) < collections })
	requireBounded()

	p.Sink.Release()
	require.Len(t, p.WaitCopied(), collections*each)
	requireBounded()
	require.NoError(t, p.Replica.Diff(names...))
}
