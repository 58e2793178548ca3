package messages_test

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func operationTime(t *testing.T, m harness.Message) bson.Timestamp {
	t.Helper()
	require.Regexp(t, `^\{"\$timestamp":\{"t":\d+,"i":\d+\}\}$`, m.Meta["operation_time"])
	seconds, increment := harness.Doc(t, `{"at":`+m.Meta["operation_time"]+`}`).Lookup("at").Timestamp()
	return bson.Timestamp{T: seconds, I: increment}
}

func distinct(values []string) int { return len(slices.Compact(slices.Sorted(slices.Values(values)))) }

func TestMetadataInBothPhases(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"canonical", "relaxed", "plain"} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			const id = `{"_id":{"n":{"$numberLong":"7"},"at":{"$date":{"$numberLong":"0"}}}}`
			db.Insert("c", id)
			p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: `+mode+`}`)
			p.Start()
			read := p.Sink.WaitCount(1)[0]
			before := db.Now()
			change := next(p, func() { db.Update("c", `{}`, `{"$set":{"a":1}}`) })

			require.True(t, operationTime(t, read).Before(before))
			require.True(t, operationTime(t, change).After(before) && operationTime(t, change).Before(db.Now()))
			require.NotEqual(t, read.Meta["event_id"], change.Meta["event_id"])
			for _, want := range []struct {
				of   harness.Message
				meta map[string]string
			}{
				{read, map[string]string{"operation": "read", "snapshot_reason": "initial"}},
				{change, map[string]string{"operation": "update"}},
			} {
				maps.Copy(want.meta, map[string]string{
					"database": db.Name(), "collection": "c", "document_key": id,
					"operation_time": want.of.Meta["operation_time"], "event_id": want.of.Meta["event_id"],
				})
				require.Equal(t, want.meta, want.of.Meta)
				require.NotNil(t, want.of.Schema)
			}
		})
	}
}

func TestTransactionAndEventIDs(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, ``)
	p.Start()
	beginning, _ := p.Checkpoint()

	session, err := db.Client().StartSession()
	require.NoError(t, err)
	defer session.EndSession(t.Context())
	for range 2 {
		_, err := session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) {
			if _, err := db.Collection("c").InsertOne(ctx, bson.M{"_id": 1}); err != nil {
				return nil, err
			}
			return db.Collection("c").DeleteOne(ctx, bson.M{"_id": 1})
		})
		require.NoError(t, err)
	}
	// A retryable write has a session and a number too, but is no transaction.
	db.Insert("c", `{"_id":2}`, `{"_id":3}`)

	first := p.Sink.WaitCount(6)
	ids := first.Meta("transaction_id")
	require.Equal(t, []string{ids[0], ids[0], ids[2], ids[2], "", ""}, ids)
	require.Equal(t, 3, distinct(ids))
	require.Equal(t, 6, distinct(first.Meta("event_id")))

	p.Stop()
	p.SetCheckpoint(beginning)
	p.Set(`{document_mode: change_event, json_marshal_mode: plain, read_batch_size: 1}`)
	p.Start()
	again := p.Sink.WaitCount(12)[6:]
	require.Equal(t, first.Meta("event_id"), again.Meta("event_id"))
	require.Equal(t, ids, again.Meta("transaction_id"))
}

func TestARejectedMessageComesAgainUnchanged(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", inserted)
	p := pipeline(db, `{stream_snapshot: true}`)
	p.Overrides = `pipeline: {processors: [{mutation: "root.status = this.status + \"!\"\nmeta event_id = @event_id + \"!\""}]}`
	p.Sink.Decide(func(context.Context, harness.Messages) harness.Verdict {
		if len(p.Sink.Batches()) == 1 {
			return harness.RejectBatch()
		}
		return harness.Accept()
	})
	p.Start()
	require.Equal(t, p.Sink.WaitCount(1), p.Sink.Batches()[0])
}

// recipe returns the Bloblang under a heading of the manual.
func recipe(t *testing.T, heading string) string {
	t.Helper()
	found := regexp.MustCompile("(?s)\n### " + heading + "\n.*?```coffee\n(.*?)```").FindStringSubmatch(manual(t))
	require.NotNil(t, found, heading)
	return found[1]
}

func TestRecipesOfTheManual(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{collections: [c, users], json_marshal_mode: relaxed}`)
	p.Overrides = "pipeline:\n  threads: 1\n  processors:\n"
	for _, heading := range []string{"Route by collection", "Key by document", "Tombstone on delete"} {
		p.Overrides += "    - mapping: " + strconv.Quote(recipe(t, heading)) + "\n"
	}
	p.Start()
	p.Stop()
	db.Insert("c", inserted)
	db.Update("c", key, update)
	db.Delete("c", key)
	db.Insert("users", `{"_id":"u"}`)
	p.Start()

	got := p.Sink.WaitCount(3)
	require.Equal(t, []string{inserted, "", `{"_id":"u"}`}, got.Bodies(), "the update found no document, and is dropped")
	require.Equal(t, []string{db.Name() + ".c", db.Name() + ".c", db.Name() + ".users"}, got.Meta("topic"))
	require.Equal(t, []string{`{"_id":{"$numberInt":"1"}}`, `{"_id":{"$numberInt":"1"}}`, `{"_id":"u"}`}, got.Meta("key"))
}
