package messages_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
)

func TestBSONBodiesHaveTheMembersOfCanonicalOnes(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"update_lookup", "pre_and_post_images", "partial_update", "change_event"} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			fields := `{control_events: true, exclude_fields: {c: [secret]}, document_mode: ` + mode + `}`
			text, binary := pipeline(db, fields), pipeline(db, fields)
			binary.Set(`{json_marshal_mode: bson}`)
			if !start(t, db, text, mode == "pre_and_post_images") {
				return
			}
			binary.Start()
			const first = `{"_id":1}`
			for i, write := range []func(){
				func() {
					db.Insert("c", bson.M{"_id": 1, "pad": long, "secret": 1, "n": int64(1), "list": bson.A{1, 2}})
				},
				func() { db.Update("c", first, `{"$set":{"list.1":2.5,"secret":2},"$unset":{"n":1}}`) },
				func() { db.Replace("c", first, `{"a":1}`) },
				func() { db.Delete("c", first) },
				func() { db.Run(`{"drop":"c"}`) },
			} {
				write()
				want, got := text.Sink.WaitCount(i + 1)[i], binary.Sink.WaitCount(i + 1)[i]
				written, err := bson.MarshalExtJSON(bson.Raw(got.Body), true, false)
				require.NoError(t, err)
				require.Equal(t, want.Body, string(written))
				require.Equal(t, want.Meta, got.Meta)
			}
		})
	}
}

func TestABSONBodyIsTheStoredBytes(t *testing.T) {
	db := newDatabase(t)
	// No JSON mode keeps these.
	doc := func(id int) bson.Raw {
		return bsontest.Marshal(t, bson.D{{Key: "_id", Value: id}, {Key: "text", Value: "\xff"}, {Key: "a", Value: bson.M{"$numberInt": "1"}}})
	}
	db.Insert("c", doc(1))
	p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: bson}`)
	p.Start()
	require.Equal(t, string(doc(1)), p.Sink.WaitCount(1)[0].Body)
	require.Equal(t, string(doc(2)), next(p, func() { db.Insert("c", doc(2)) }).Body)
}
