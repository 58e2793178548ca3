package delivery_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func newRoomyDatabase(t *testing.T) *harness.Database {
	t.Helper()
	t.Parallel()
	return harness.NewDatabase(t, roomy)
}

// marked returns a pipeline for each mode that the server can serve, stopped at
// the present. The collection "c" must not exist yet.
func marked(db *harness.Database, modes ...string) map[string]*harness.Pipeline {
	if db.Server.AtLeast(6, 0) {
		db.Run(withImages)
	}
	pipelines := map[string]*harness.Pipeline{}
	for _, mode := range modes {
		if mode != "pre_and_post_images" || db.Server.AtLeast(6, 0) {
			pipelines[mode] = pipeline(db, "document_mode: "+mode)
			pipelines[mode].Mark()
		}
	}
	return pipelines
}

func TestAnUpdateWhoseDescriptionExceeds16MB(t *testing.T) {
	db := newRoomyDatabase(t)
	pipelines := marked(db, "update_lookup", "pre_and_post_images", "partial_update", "change_event")
	// The description repeats the array's path for each new element.
	name := strings.Repeat("a", 1000)
	db.Insert("c", bson.D{{Key: "_id", Value: 1}, {Key: name, Value: bson.M{"list": bson.A{0}}}})
	db.Update("c", `{"_id": 1}`, bson.M{"$push": bson.M{name + ".list": bson.M{"$each": make([]int32, 20_000)}}})
	db.Insert("c", `{"_id": 2}`)

	for mode, p := range pipelines {
		require.NoError(t, p.Launch())
		if mode == "partial_update" || mode == "change_event" {
			p.WaitLog("the update of document", `$numberInt\":\"1\"`, `collection \"c\"`, "run with document_mode: update_lookup")
			p.Sink.WaitCount(1)
			p.Stop()
			p.Set(`document_mode: update_lookup`)
			p.Start()
		}
		got := p.WaitCaughtUp()
		require.Equal(t, []string{"insert", "update", "insert"}, got.Meta("operation"), mode)
		require.NoError(t, p.Replica.Diff("c"), mode)
	}
}

func TestEventsKeepTheirIDsAndBodiesAfterOneThatWasTooLarge(t *testing.T) {
	db := newRoomyDatabase(t)
	name := strings.Repeat("a", 1000)
	db.Insert("c", bson.D{{Key: "_id", Value: 1}, {Key: name, Value: bson.A{0}}})
	across, after := pipeline(db, `{}`), pipeline(db, `{}`)
	across.Mark()
	db.Update("c", `{"_id": 1}`, bson.M{"$push": bson.M{name: bson.M{"$each": make([]int32, 20_000)}}})
	after.Start()
	db.Insert("c", `{"_id": 2, "a.b": "$c"}`)
	increment(db, 2)
	db.Replace("c", `{"_id": 2}`, `{"n": 5}`)
	after.Sink.WaitCount(3)
	across.Start()

	got, want := across.WaitCaughtUp()[1:], after.Sink.Messages()
	require.Equal(t, want.Meta("event_id"), got.Meta("event_id"))
	require.Equal(t, want[0].Body, got[0].Body)
	require.Zero(t, across.Metric("mongodb_cdc_errors_total"))
}

// An event holds the key three times over, beside the document.
func TestADocumentThatLeavesNoRoomForItsKey(t *testing.T) {
	db := newRoomyDatabase(t)
	p := pipeline(db, `{document_mode: partial_update}`)
	p.Mark()
	db.Insert("c", bson.D{{Key: "_id", Value: strings.Repeat("k", 100<<10)}, {Key: "padding", Value: strings.Repeat("x", 16<<20-250<<10)}})
	p.Start()
	require.Equal(t, []string{"insert"}, p.WaitCaughtUp().Meta("operation"))
	require.NoError(t, p.Replica.Diff("c"))
}

func TestARestartAtAKeyOfMegabytes(t *testing.T) {
	db := newRoomyDatabase(t)
	p := pipeline(db, `{}`)
	p.Mark()
	db.Insert("c", bson.M{"_id": strings.Repeat("k", 2900<<10)}, `{"_id": 1}`)
	p.RunFor(1)
	p.Start()
	p.WaitConverged("c")
}

func TestAKeyThatNoEventCanHold(t *testing.T) {
	db := newRoomyDatabase(t)
	p := pipeline(db, `{stream_snapshot: true}`)
	p.Mark()
	db.Insert("c", bson.M{"_id": strings.Repeat("k", 7<<20)}, `{"_id": 1}`)
	require.NoError(t, p.Launch())
	p.WaitLog(`collection \"c\" has a document whose _id begins \"kkk`, "mongocdc checkpoint reset")
	p.Stop()

	db.Delete("c", `{"_id": {"$type": "string"}}`)
	require.NoError(t, os.Remove(p.CheckpointFile()))
	p.Start()
	p.WaitConverged("c")
}
