package delivery_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestACopyGoesOnFromItsCheckpoint(t *testing.T) {
	db := newDatabase(t)
	db.Fill("c", 300, harness.Numbered)
	p := pipeline(db, `{stream_snapshot: true, read_batch_size: 40, checkpoint_limit: 40, checkpoint_interval: 1h}`)

	// With that interval, only the shutdown can store the progress.
	p.Sink.RejectAfter(90)
	p.StartBinary()
	p.Sink.WaitCount(90)
	p.Stop()

	p.Set(`{checkpoint_interval: 50ms}`)
	p.Sink.RejectAfter(190)
	p.StartBinary()
	p.WaitStored(func(s *checkpoint.State) bool { return harness.Copies(s)[0].Done == 190 })
	p.Kill()

	p.Sink.Decide(nil)
	p.Start()
	require.Equal(t, keys(0, 300), p.WaitCopied().Meta("document_key"))
}

func TestAKillBeforeAnyEventLosesNoLaterOne(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{checkpoint_interval: 1h}`)
	p.StartBinary()
	p.Kill()

	db.Insert("c", `{"_id": 1}`)
	p.Start()
	require.Equal(t, key(1), p.Sink.WaitCount(1)[0].Key())
}

func TestAFinishedCopyIsStoredAtOnceAndNotRepeated(t *testing.T) {
	db := newDatabase(t)
	db.Fill("c", 20, harness.Numbered)
	db.Run(`{"create": "empty"}`)
	p := pipeline(db, `{collections: [c, empty], stream_snapshot: true, checkpoint_interval: 1h}`)
	p.StartBinary()
	p.WaitCopied()
	p.Kill()

	p.Set(`{checkpoint_interval: 50ms}`)
	p.Start()
	require.Equal(t, keys(0, 20), p.WaitCaughtUp().Meta("document_key"))
}

func TestGracefulRestartsRepeatNothing(t *testing.T) {
	db := newDatabase(t)
	db.Fill("c", 100, harness.Numbered)
	p := pipeline(db, `{stream_snapshot: true, checkpoint_limit: 10, checkpoint_interval: 1h}`)
	p.MaxInFlight = 4
	// Each stop then meets batches in flight.
	p.Sink.Decide(func(ctx context.Context, _ harness.Messages) harness.Verdict {
		harness.Delay(ctx, 20*time.Millisecond)
		return harness.Accept()
	})
	p.Start()
	db.Fill("c", 100, func(i int) any { return harness.Numbered(100 + i) })
	for _, count := range []int{30, 120, 160} {
		p.Sink.WaitCount(count)
		p.Stop()
		p.Start()
	}
	p.Stop()

	p.Set(`{checkpoint_interval: 50ms}`)
	p.Start()
	got := p.WaitCaughtUp()
	require.Equal(t, len(got), distinct(got.Meta("event_id")))
	require.ElementsMatch(t, keys(100, 200), got.Where("operation", "insert").Meta("document_key"))
	require.NoError(t, p.Replica.Diff("c"))
}

func TestAStopLeavesNoCursorOnTheServer(t *testing.T) {
	db := newDatabase(t)
	p, started := pipeline(db, `{}`), time.Now()
	for id := range 3 {
		p.Start()
		db.Insert("c", fmt.Sprintf(`{"_id": %d}`, id))
		p.Sink.WaitCount(id + 1)
		p.Stop()
	}
	left := bson.M{"ns": db.Name() + ".$cmd.aggregate", "cursor.createdDate": bson.M{"$gte": started}}
	harness.Eventually(t, func() error {
		if cursors := current(t, db, left); len(cursors) > 0 {
			return fmt.Errorf("%d cursors are left", len(cursors))
		}
		return nil
	})
}

func TestARejectedBatchSurvivesAKillAfterLaterOnesWereAcked(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{checkpoint_interval: 0s}`)
	p.MaxInFlight = 5
	second := keys(10, 20)
	p.Sink.Decide(func(_ context.Context, batch harness.Messages) harness.Verdict {
		if slices.Contains(second, batch[0].Key()) {
			return harness.RejectBatch()
		}
		return harness.Accept()
	})
	p.StartBinary()
	offered := func(id int) (times int) {
		for _, batch := range p.Sink.Batches() {
			times += len(batch.Where("document_key", key(id)))
		}
		return times
	}
	for batch := range 5 {
		db.Fill("c", 10, func(i int) any { return harness.Numbered(10*batch + i) })
		require.Eventually(t, func() bool { return offered(10*batch+9) > 0 }, harness.Patience, 5*time.Millisecond)
	}
	p.Sink.WaitCount(40)
	// A further replay shows that the input has had the time to store the acks.
	replays := offered(10)
	require.Eventually(t, func() bool { return offered(10) > replays+1 }, harness.Patience, 5*time.Millisecond)
	p.Kill()

	p.Sink.Decide(nil)
	p.Start()
	require.Equal(t, keys(10, 50), p.WaitCaughtUp()[40:].Meta("document_key"))
	require.NoError(t, p.Replica.Diff("c"))
}

func TestAKillInsideATransactionLosesNoneOfIt(t *testing.T) {
	db := newDatabase(t)
	db.Run(`{"create": "c"}`)
	p := pipeline(db, `{read_batch_size: 10, checkpoint_limit: 10}`)
	p.Sink.RejectAfter(100)
	p.StartBinary()
	db.Transact(func(ctx context.Context) error {
		docs := make([]any, 500)
		for i := range docs {
			docs[i] = harness.Numbered(i)
		}
		_, err := db.Collection("c").InsertMany(ctx, docs)
		return err
	})
	last := p.Sink.WaitCount(100)[99].Meta["event_id"]
	p.WaitStored(func(s *checkpoint.State) bool { return s.LastEvent.ID == last })
	p.Kill()

	p.Sink.Decide(nil)
	p.Start()
	got := p.WaitCaughtUp()
	require.Equal(t, keys(0, 500), got.Meta("document_key"))
	require.Equal(t, 500, distinct(got.Meta("event_id")))
	require.NotEmpty(t, got[0].Meta["transaction_id"])
	require.Equal(t, 1, distinct(got.Meta("transaction_id")))
}

func TestAnotherNameForTheSameServerResumes(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 0}`)
	p := pipeline(db, `{stream_snapshot: true}`)
	p.Setf(`{url: %q}`, strings.Replace(db.Server.URL(), "127.0.0.1", "localhost", 1))
	p.Start()
	p.WaitCopied()
	p.Stop()

	db.Insert("c", `{"_id": 1}`)
	p.Setf(`{url: %q}`, db.Server.URL())
	p.Start()
	require.Equal(t, []string{"read", "insert"}, p.WaitCaughtUp().Meta("operation"))
}

func TestAQuietCollectionResumesAfterTheOplogHasRolled(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.TinyOplog)
	p := pipeline(db, `{}`)
	p.Start()
	db.Insert("c", `{"_id": 0}`)
	p.Sink.WaitCount(1)

	// Ordinary writes, in steps that the stream keeps up with however slow it is.
	afterTheChange := db.Now()
	filler := strings.Repeat("x", 1<<20)
	harness.Eventually(t, func() error {
		db.Insert("other", map[string]string{"filler": filler})
		p.WaitCaughtUp()
		return oplogStartsAfter(t, db, afterTheChange)
	})
	p.Stop()

	db.Insert("c", `{"_id": 1}`)
	p.Start()
	require.Equal(t, keys(0, 2), p.WaitCaughtUp().Meta("document_key"))
}

func oplogStartsAfter(t *testing.T, db *harness.Database, at bson.Timestamp) error {
	t.Helper()
	var oldest struct {
		Time bson.Timestamp `bson:"ts"`
	}
	err := db.Sibling("local").Collection("oplog.rs").FindOne(t.Context(), bson.D{}).Decode(&oldest)
	if err == nil && !oldest.Time.After(at) {
		err = fmt.Errorf("the oplog still starts at %v", oldest.Time)
	}
	return err
}
