package topology_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// sliced returns a pipeline, stopped at the present, whose slices have a few dozen events.
func sliced(db *harness.Database, fields string) *harness.Pipeline {
	p := pipeline(db, `{stream_snapshot: false, read_batch_size: 7, buffer_bytes: 512KiB, checkpoint_limit: 20}`)
	p.Set(fields)
	p.Start()
	p.WaitCopied()
	p.Stop()
	return p
}

// writeBacklog makes single writes, bulks and transactions, of which some are longer
// than a slice, on both sides of zone 100 and beside writes that are not captured.
func writeBacklog(t *testing.T, db *harness.Database, firstID int) {
	t.Helper()
	id := firstID
	docs := func(n int) (list []any) {
		for range n {
			id++
			list = append(list, bson.D{{Key: "_id", Value: id}, {Key: "zone", Value: id * 37 % 200}, {Key: "n", Value: 0}})
		}
		return list
	}
	for round := range 6 {
		if round%2 == 0 {
			awaitNextSecond(t, db)
		}
		since := bson.M{"_id": bson.M{"$gt": id}}
		db.Insert("c", docs(40)...)
		db.Update("c", since, incrementN)
		db.Insert("other", docs(30)...)
		inserted := docs(3 + round%3*50)
		db.Transact(func(ctx context.Context) error {
			_, err := db.Collection("c").InsertMany(ctx, inserted)
			return err
		})
		db.Delete("c", bson.M{"_id": id})
	}
}

// awaitNextSecond spreads a backlog over some seconds, from which its slices are planned.
func awaitNextSecond(t *testing.T, db *harness.Database) {
	t.Helper()
	began := db.Now().T
	harness.Eventually(t, func() error {
		if db.Now().T == began {
			return errors.New("the cluster time stands still")
		}
		return nil
	})
}

// streamCursors describes the change streams that are open on db.
func streamCursors(t *testing.T, db *harness.Database) (open []string) {
	t.Helper()
	cursor, err := db.Client().Database("admin").Aggregate(t.Context(), bson.A{
		bson.M{"$currentOp": bson.M{"idleCursors": true, "allUsers": true, "localOps": true}},
		bson.M{"$match": bson.M{"cursor.originatingCommand.pipeline.$changeStream": bson.M{"$exists": true}}},
		// One whose poll ends meanwhile is listed twice.
		bson.M{"$group": bson.M{"_id": "$cursor.cursorId", "cursor": bson.M{"$first": "$cursor"}}},
	})
	require.NoError(t, err)
	for cursor.Next(t.Context()) {
		if database, _ := cursor.Current.Lookup("cursor", "originatingCommand", "$db").StringValueOK(); database == db.Name() {
			open = append(open, cursor.Current.Lookup("cursor").String())
		}
	}
	require.NoError(t, cursor.Err())
	return open
}

func waitCursors(t *testing.T, db *harness.Database, want int) {
	t.Helper()
	harness.Eventually(t, func() error {
		if open := streamCursors(t, db); len(open) != want {
			return fmt.Errorf("%d cursors are open: %s", len(open), open)
		}
		return nil
	})
}

// startInSlices starts a pipeline, and lets one batch pass at a time until several
// cursors are open. The rest wait for release.
func startInSlices(t *testing.T, db *harness.Database, p *harness.Pipeline) (release func()) {
	t.Helper()
	pass := make(chan struct{})
	p.Sink.Decide(func(ctx context.Context, _ harness.Messages) harness.Verdict {
		select {
		case <-pass:
			return harness.Accept()
		case <-ctx.Done():
			return harness.RejectBatch()
		}
	})
	p.Start()
	harness.Eventually(t, func() error {
		if len(streamCursors(t, db)) > 1 {
			return nil
		}
		select {
		case pass <- struct{}{}:
		default:
		}
		return errors.New("one cursor reads the backlog")
	})
	return func() { close(pass) }
}

func TestSlicesGiveWhatOneCursorGives(t *testing.T) {
	for name, open := range map[string]func(*testing.T) *harness.Database{
		"sharded": newByZone,
		"replica set": func(t *testing.T) *harness.Database {
			t.Helper()
			t.Parallel()
			db := harness.NewDatabase(t, harness.OneMember)
			if db.Server.AtLeast(6, 0) {
				db.Run(`{"create": "c", "changeStreamPreAndPostImages": {"enabled": true}}`)
			}
			return db
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := open(t)
			mode := "document_mode: partial_update"
			if db.Server.AtLeast(6, 0) {
				mode = "document_mode: pre_and_post_images"
			}
			one, several, distant := sliced(db, "{max_cursors: 1, "+mode+"}"), sliced(db, mode), sliced(db, "{read_batch_size: null, "+mode+"}")
			writeBacklog(t, db, 0)
			// With its two images, this update is split.
			db.Insert("c", bson.M{"_id": -1, "zone": 1, "n": 0, "text": strings.Repeat("x", 9<<20)})
			db.Update("c", `{"_id": -1}`, incrementN)
			writeBacklog(t, db, 10_000)

			one.Sink.BlockAfter(50)
			one.Start()
			one.Sink.WaitBlocked()
			require.LessOrEqual(t, len(streamCursors(t, db)), 1)
			one.Sink.Release()
			want := one.WaitCaughtUp()
			one.Stop()

			// The input times this command, and then asks for whole slices, which it cuts into pages.
			db.FailCommand(harness.Failure{Commands: []string{"buildInfo"}, Stall: 50 * time.Millisecond})
			for _, p := range []*harness.Pipeline{several, distant} {
				release := startInSlices(t, db, p)
				release()
				require.Equal(t, want.Meta("event_id"), p.WaitCaughtUp().Meta("event_id"))
				require.NoError(t, p.Replica.Diff("c"))
				waitCursors(t, db, 1)
				p.Stop()
				waitCursors(t, db, 0)
			}
		})
	}
}

func TestSlicesThatFailLoseAndRepeatNothing(t *testing.T) {
	t.Parallel()
	const unknownError, hostUnreachable = 8, 6
	for name, failure := range map[string]harness.Failure{
		"the server refuses": {Commands: []string{"aggregate", "getMore"}, Code: unknownError, Times: 4},
		"the driver resumes": {Commands: []string{"getMore"}, Code: hostUnreachable, Labels: []string{"ResumableChangeStreamError"}, Times: 2},
		"connections close":  {Commands: []string{"getMore"}, CloseConnection: true, Times: 5},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := harness.NewDatabase(t, harness.OneMember)
			one, several := sliced(db, "max_cursors: 1"), sliced(db, "{}")
			writeBacklog(t, db, 0)
			writeBacklog(t, db, 10_000)
			one.Start()
			want := one.WaitCaughtUp()
			one.Stop()

			release := startInSlices(t, db, several)
			failing := db.FailCommand(failure)
			release()
			failing.WaitHit()
			require.Equal(t, want.Meta("event_id"), several.WaitCaughtUp().Meta("event_id"))
		})
	}
}

func TestARestoreBetweenTwoSlicesIsRepaired(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 0}`)
	restore := backUp(t, db.Server.Members[0])
	p := sliced(db, "stream_snapshot: true")
	writeBacklog(t, db, 0)
	release := startInSlices(t, db, p)

	restore()
	writeBacklog(t, db, 10_000)
	release()
	p.WaitLog("another history")
	p.WaitConverged("c")
}

func TestSlicesDoNotWaitForAMemberThatHasDied(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.ThreeMembers)
	p := sliced(db, fmt.Sprintf("url: %q", db.Server.URL()+"&serverSelectionTimeoutMS=600000"))
	db.Fill("c", 1000, harness.Numbered)
	p.Sink.BlockAfter(50)
	p.Start()
	p.Sink.WaitBlocked()

	primary, err := db.Server.AwaitPrimary(t.Context())
	require.NoError(t, err)
	// The pipeline goes on until it waits for a poll, which is then under way at the kill.
	require.NoError(t, primary.Freeze())
	before := len(p.Sink.Messages())
	p.Sink.Release()
	p.Sink.WaitCount(before + 40)
	primary.Kill()
	p.Sink.WaitCount(1000)
	p.Replica.WaitEqual("c")
}
