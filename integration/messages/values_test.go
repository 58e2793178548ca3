package messages_test

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/schema"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/integration/schematest"
)

// awkward holds the values that break encoders.
func awkward() bson.D {
	var doc bson.D
	for i, value := range []any{
		math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), int64(math.MinInt64),
		time.Date(-1, 1, 1, 0, 0, 0, 0, time.UTC), time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), bson.DateTime(math.MaxInt64),
		bson.Undefined{}, bson.Symbol("s"), bson.DBPointer{DB: "d.c"}, bson.JavaScript("f()"),
		bson.CodeWithScope{Code: "x", Scope: bson.D{{Key: "x", Value: 1}}}, bson.MinKey{}, bson.MaxKey{},
		bson.Binary{Subtype: 2, Data: []byte("old")}, bson.Binary{Subtype: 3, Data: make([]byte, 16)},
		// The old binary subtype, without the second length that it should hold.
		bson.RawValue{Type: bson.TypeBinary, Value: []byte{1, 0, 0, 0, 2, 0xff}},
		bson.Regex{Pattern: `"\`, Options: "i"}, bson.Timestamp{T: math.MaxUint32, I: 1}, bson.NewDecimal128(0x7c<<56, 0),
		"lone \xdc byte", "nul \x00 byte",
		bson.D{{Key: "a.b", Value: 1}, {Key: "$price", Value: 2}, {Key: "", Value: 3}, {Key: "lone \xdc byte", Value: 4}},
		bsontest.Nested(170),
	} {
		doc = append(doc, bson.E{Key: fmt.Sprint("v", i), Value: value})
	}
	return doc
}

func TestAwkwardValuesHaveOneValidEncoding(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"canonical", "relaxed", "plain"} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			with := func(id int) bson.D { return bson.D{{Key: "_id", Value: id}, {Key: "v", Value: awkward()}} }
			db.Insert("c", with(1), `{"_id":2}`)
			events := pipeline(db, `{stream_snapshot: true, document_mode: change_event, json_marshal_mode: `+mode+`}`)
			if db.Server.AtLeast(6, 0) {
				events.Set(`{full_document: required}`)
			}
			documents := pipeline(db, `{stream_snapshot: true, json_marshal_mode: `+mode+`}`)
			partial := pipeline(db, `{document_mode: partial_update, json_marshal_mode: `+mode+`}`)
			events.Start()
			documents.Start()
			partial.Start()
			events.Sink.WaitCount(2)
			documents.Sink.WaitCount(2)

			db.Insert("c", with(3))
			db.Update("c", `{"_id":2}`, bson.M{"$set": bson.M{"v": awkward()}})
			db.Delete("c", `{"_id":3}`)
			db.Insert("c", `{"_id":"next"}`)
			byEvent, byDocument, byOperation := events.Sink.WaitCount(6), documents.Sink.WaitCount(6), partial.Sink.WaitCount(4)
			for _, m := range slices.Concat(byEvent, byDocument, byOperation) {
				require.True(t, json.Valid([]byte(m.Body)) && utf8.ValidString(m.Body), m)
			}
			require.Equal(t, `{"_id":"next"}`, byDocument[5].Body) //nolint:testifylint // Byte for byte.

			want := member(t, byDocument[0].Body, "v")
			require.Contains(t, want, `"lone \ufffd byte"`)
			places := map[string]string{
				"insert":             member(t, byDocument[2].Body, "v"),
				"lookup":             member(t, byDocument[3].Body, "v"),
				"read event":         member(t, byEvent[0].Body, "fullDocument", "v"),
				"insert event":       member(t, byEvent[2].Body, "fullDocument", "v"),
				"update description": member(t, byEvent[3].Body, "updateDescription", "updatedFields", "v"),
				"operation":          member(t, strings.Trim(member(t, byOperation[1].Body, "operations"), "[]"), "value"),
			}
			if db.Server.AtLeast(6, 0) {
				places["post-image"] = member(t, byEvent[3].Body, "fullDocument", "v")
				places["pre-image"] = member(t, byEvent[4].Body, "fullDocumentBeforeChange", "v")
			}
			for place, got := range places {
				require.Equal(t, want, got, place)
			}
			if mode == "plain" {
				requireAllFit(t, byDocument)
			}
		})
	}
}

// TestPlainTableOfTheManual stores each example, and compares its plain form and its schema type.
func TestPlainTableOfTheManual(t *testing.T) {
	db := newDatabase(t)
	rows := regexp.MustCompile("(?m)^\\| [^|]+ \\| `(.+)` \\| `(.+)` \\| `([A-Z0-9_]+)` \\|$").FindAllStringSubmatch(manual(t), -1)
	require.Len(t, rows, 25)
	p := pipeline(db, `{json_marshal_mode: plain}`)
	p.Start()
	var members []string
	for i, row := range rows {
		members = append(members, fmt.Sprintf(`"v%d":%s`, i, row[1]))
	}
	got := next(p, func() { db.Insert("c", "{"+strings.Join(members, ",")+"}") })

	schematest.RequireFits(t, got.Schema, []byte(got.Body))
	described, err := schema.ParseFromAny(got.Schema)
	require.NoError(t, err)
	types := map[string]string{}
	for _, field := range described.Children {
		types[field.Name] = field.Type.String()
	}
	for i, row := range rows {
		name := fmt.Sprint("v", i)
		require.Equal(t, row[2], member(t, got.Body, name))
		require.Equal(t, row[3], types[name], row[1])
	}
}
