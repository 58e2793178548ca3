package delivery_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// equalIDs holds pairs that the server takes for the same _id.
var equalIDs = [][2]string{
	{`{"$numberLong": "7"}`, `7`},
	{`{"$numberDouble": "0.0"}`, `{"$numberDouble": "-0.0"}`},
	{`{"$numberDecimal": "1.50"}`, `{"$numberDecimal": "1.5"}`},
	{`2.5`, `{"$numberDecimal": "2.5"}`},
	{`{"$symbol": "s"}`, `"s"`},
	{`{"tenant": "a long enough name", "n": 1}`, `{"tenant": "a long enough name", "n": 1.0}`},
}

func TestAnIDThatChangesItsType(t *testing.T) {
	// The padding makes the server report a pipeline's edits, not a replacement.
	document := func(id string) string { return fmt.Sprintf(`{"_id": %s, "padding": %q}`, id, strings.Repeat("x", 500)) }
	for _, how := range []string{"replace", "update"} {
		t.Run(how, func(t *testing.T) {
			db := newDatabase(t)
			retype := func(id string) {
				if how == "replace" {
					db.Replace("c", `{"_id": `+id+`}`, document(id))
					return
				}
				db.Run(fmt.Sprintf(`{"update": "c", "updates": [{"q": {"_id": %s}, "u": [{"$set": {"_id": {"$literal": %[1]s}}}]}]}`, id))
			}
			pipelines := marked(db, "update_lookup", "pre_and_post_images", "partial_update")
			late := pipeline(db, `{}`)
			late.Mark()
			converge := func() {
				t.Helper()
				for mode, p := range pipelines {
					p.Start()
					ids := p.WaitCaughtUp().Meta("event_id")
					require.NoError(t, p.Replica.Diff("c"), mode)
					require.Equal(t, len(ids), distinct(ids), mode)
					p.Stop()
				}
			}

			for _, pair := range equalIDs {
				db.Insert("c", document(pair[0]))
				db.Update("c", `{"_id": `+pair[0]+`}`, `{"$inc": {"n": 1}}`)
				retype(pair[1])
			}
			converge()
			for _, p := range pipelines {
				require.Len(t, p.Sink.Messages().Where("operation", "delete"), len(equalIDs))
			}
			for _, pair := range slices.Concat(equalIDs, equalIDs) {
				retype(pair[0])
				retype(pair[1])
			}
			db.Delete("c", bson.M{"_id": 7})
			converge()

			// This one finds the last type in every lookup, and stops between a delete and its write.
			for range 4 {
				late.RunFor(1)
			}
			late.Start()
			late.WaitConverged("c")
		})
	}
}

func TestChangeEventsFollowAnIDToItsNewType(t *testing.T) {
	db := newDatabase(t)
	const long = `{"_id":{"$numberLong":"7"}}`
	db.Insert("c", bson.D{{Key: "_id", Value: int64(7)}, {Key: "padding", Value: strings.Repeat("x", 500)}})
	p := pipeline(db, `{document_mode: change_event, full_document: default}`)
	p.Start()
	db.Update("c", `{}`, bson.A{bson.M{"$set": bson.M{"_id": 7}}})
	p.Sink.WaitCount(3)
	db.Replace("c", `{}`, long)

	got := p.WaitCaughtUp()
	require.Equal(t, []string{"update", "delete", "insert", "replace", "delete", "insert"}, got.Meta("operation"))
	require.Equal(t, []string{long, long, key(7), key(7), key(7), long}, got.Meta("document_key"))
	var tokens []string
	for _, m := range got {
		event := harness.Doc(t, m.Body)
		tokens = append(tokens, event.Lookup("_id", "_data").StringValue())
		require.Equal(t, m.Operation(), event.Lookup("operationType").StringValue())
		require.Equal(t, harness.Doc(t, m.Key()), event.Lookup("documentKey").Document())
		require.Equal(t, m.Operation() == "insert" || m.Operation() == "replace", strings.Contains(m.Body, "fullDocument"), m)
	}
	require.Equal(t, len(got), distinct(tokens))
	require.Equal(t, len(got), distinct(got.Meta("event_id")))
}

func TestEqualIDsOfDifferentTypesStayInOrder(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{}`)

	p.Start()
	db.Insert("c", `{"_id": {"$numberLong": "7"}}`)
	p.Sink.WaitCount(1)

	// A delete that is rejected goes out again, and what follows it must too.
	rejected := false
	p.Sink.Decide(func(_ context.Context, batch harness.Messages) harness.Verdict {
		if batch[0].Operation() == "delete" && !rejected {
			rejected = true
			return harness.Reject(0)
		}
		return harness.Accept()
	})
	db.Replace("c", `{"_id": 7}`, `{"_id": 7}`)
	got := p.WaitCaughtUp()
	require.Equal(t, []string{"delete", "replace"}, got[len(got)-2:].Meta("operation"))
	require.Equal(t, []string{key(7)}, p.Replica.Keys("c"))
}
