package delivery_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
)

// blockedCopy starts a copy of 300 documents, and blocks it after the first few.
func blockedCopy(db *harness.Database, fields string) *harness.Pipeline {
	db.Fill("c", 300, harness.Numbered)
	p := pipeline(db, fields)
	p.Set(`{stream_snapshot: true, read_batch_size: 10, checkpoint_limit: 10}`)
	p.Sink.BlockAfter(20)
	p.Start()
	p.Sink.WaitBlocked()
	return p
}

func TestWritesDuringABlockedCopyConverge(t *testing.T) {
	t.Parallel()
	for _, fields := range []string{"snapshot_order: before_stream", "snapshot_order: interleaved", "document_mode: partial_update"} {
		t.Run(fields, func(t *testing.T) {
			db := newDatabase(t)
			p := blockedCopy(db, fields)
			// Sent, read and not yet sent, and not yet read.
			for _, id := range []int{1, 35, 250} {
				increment(db, id)
				db.Delete("c", bson.M{"_id": id + 1})
			}
			db.Insert("c", harness.Numbered(-1), harness.Numbered(300))
			p.Sink.Release()

			p.WaitCopied()
			operations := strings.Join(p.WaitCaughtUp().Meta("operation"), " ")
			require.NoError(t, p.Replica.Diff("c"))
			if !strings.Contains(fields, "interleaved") {
				require.Less(t, strings.LastIndex(operations, "read"), strings.Index(operations, "update"))
			}
		})
	}
}

func TestACopyOutlivesItsCursor(t *testing.T) {
	db := newDatabase(t)
	p := blockedCopy(db, `{}`)
	harness.Eventually(t, func() error {
		for _, idle := range current(t, db, bson.M{"type": "idleCursor", "ns": db.Name() + ".c"}) {
			reply := db.Run(bson.D{{Key: "killCursors", Value: "c"}, {Key: "cursors", Value: bson.A{idle.Lookup("cursor", "cursorId")}}})
			return reply.Lookup("cursorsKilled", "0").Validate()
		}
		return errors.New("the copy has no idle cursor")
	})
	p.Sink.Release()
	require.Equal(t, keys(0, 300), p.WaitCopied().Meta("document_key"))
}

func TestNamesAreLiteralInBothPhases(t *testing.T) {
	db := newDatabase(t)
	db = db.Sibling(db.Name() + "-app")
	names := []string{"a.b", "aXb", "a+b", "aab"}
	for _, name := range names {
		db.Insert(name, `{"_id": 0}`)
	}
	p := pipeline(db, `{collections: [a.b, a+b], stream_snapshot: true, snapshot_parallelism: 2}`)
	p.Start()
	p.WaitCopied()
	for _, name := range names {
		db.Insert(name, `{"_id": 1}`)
	}
	got := p.WaitCaughtUp()
	require.ElementsMatch(t, []string{"a.b", "a+b"}, got.Where("operation", "read").Meta("collection"))
	require.Equal(t, []string{"a.b", "a+b"}, got.Where("operation", "insert").Meta("collection"))
}

func TestAnAddedCollectionIsCopiedAlone(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 0}`)
	db.Insert("added", `{"_id": 1}`)
	p := pipeline(db, `{stream_snapshot: true}`)
	p.RunFor(1)
	p.Set(`{collections: [c, added]}`)
	p.Start()
	p.WaitCaughtUp()
	require.Equal(t, []string{"c", "added"}, p.WaitCopied().Meta("collection"))
}

func TestRangesAreCutAsConfigured(t *testing.T) {
	t.Parallel()
	const count = 400
	padding := strings.Repeat("x", 8<<10) // splitVector cuts no finer than half a megabyte
	for name, c := range map[string]struct {
		create, cutBy string
		autoBucket    bool
	}{
		"by default":        {cutBy: "splitVector"},
		"when asked to":     {cutBy: "$bucketAuto", autoBucket: true},
		"under a collation": {cutBy: "$bucketAuto", create: caseBlind},
		// Here splitVector would abort the server.
		"clustered and with a collation": {cutBy: "$bucketAuto", create: clustered + caseBlind},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			create(db, c.create)
			db.Fill("c", count, func(i int) any { return bson.M{"_id": fmt.Sprintf("%c%d", "aBcD"[i%4], i), "padding": padding} })
			operations := profile(t, db)
			// Each range fits in one reply.
			p := pipeline(db, fmt.Sprintf(`{buffer_bytes: 256MiB, stream_snapshot: true, snapshot_parallelism: 4, snapshot_auto_bucket_sharding: %t}`, c.autoBucket))
			p.Sink.Block()
			p.Start()
			ranges := harness.Copies(p.WaitStored(func(s *checkpoint.State) bool { return harness.Copies(s)[0].Planned() }))[0].Ranges
			require.Len(t, ranges, 4)
			p.Sink.Release()
			got := p.WaitCopied()
			require.Len(t, got, count)
			require.Equal(t, count, distinct(got.Meta("document_key")))

			// The profiler does not see splitVector, but nothing else cuts ranges.
			require.Equal(t, c.cutBy == "$bucketAuto", strings.Contains(fmt.Sprint(operations(`{"op": "command"}`)), "$bucketAuto"))
			// The sample is read without a hint.
			require.NotEmpty(t, operations(`{"command.find": "c", "command.hint": {"$exists": true}}`))
			require.Empty(t, operations(`{"command.find": "c", "command.hint": {"$exists": true}, "nreturned": {"$gt": 200}}`), "the ranges are uneven")
		})
	}
}
