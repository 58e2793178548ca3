package audit

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

func marshal(t require.TestingT, doc any) bson.Raw {
	raw, err := bson.Marshal(doc)
	require.NoError(t, err)
	return raw
}

func requireSurvivesJSON(t *testing.T, value any) {
	t.Helper()
	doc := marshal(t, bson.D{{Key: "v", Value: value}})
	text, err := extjson.AppendDocument(nil, doc, extjson.Canonical)
	require.NoError(t, err)
	back, err := parseCanonical(text)
	require.NoError(t, err, "%s", text)
	require.Equal(t, doc, back, "%s", text)
}

func TestEveryTypeSurvivesJSON(t *testing.T) {
	requireSurvivesJSON(t, bson.A{
		int32(-1), int64(1), int64(math.MaxInt64), 1.0, math.Copysign(0, -1), math.Inf(-1), 1e-320,
		bson.NewDecimal128(0x3040000000000000, 10), "", "a\"\\\x00\n\u2028é😀", true, false, nil,
		bson.NewObjectID(), bson.DateTime(-1 << 50), bson.Timestamp{T: math.MaxUint32, I: 1},
		bson.Binary{Subtype: 4, Data: make([]byte, 16)}, bson.Binary{Subtype: 2, Data: []byte{1}}, bson.Binary{Subtype: 0x80},
		bson.Regex{Pattern: `^}"`, Options: "i"}, bson.JavaScript("{"), bson.Symbol("s"), bson.Undefined{},
		bson.CodeWithScope{Code: "f", Scope: bson.M{"n": int64(1)}}, bson.DBPointer{DB: "a.b", Pointer: bson.NewObjectID()},
		bson.MinKey{}, bson.MaxKey{}, bson.A{}, bson.D{},
		bson.D{{Key: "b", Value: 1}, {Key: "", Value: 2}, {Key: "b", Value: 3}},
	})
}

func TestFieldsThatResembleExtendedJSONStayFields(t *testing.T) {
	for _, name := range []string{
		"$oid", "$date", "$numberInt", "$numberLong", "$numberDouble", "$numberDecimal", "$binary", "$uuid", "$timestamp",
		"$regularExpression", "$regex", "$scope", "$dbPointer", "$minKey", "$maxKey", "$undefined", "$ref", "$set", "a.b",
	} {
		for _, value := range []any{"soon", "2024-01-01T00:00:00Z", int32(1), nil, bson.A{}, bson.M{"t": 1}} {
			requireSurvivesJSON(t, bson.M{name: value})
			requireSurvivesJSON(t, bson.D{{Key: name, Value: value}, {Key: "more", Value: true}})
		}
	}
	requireSurvivesJSON(t, bson.M{"$numberInt": "007"})
	requireSurvivesJSON(t, bson.D{{Key: "$numberInt", Value: "7"}, {Key: "unit", Value: "kg"}})
	requireSurvivesJSON(t, bson.D{{Key: "$code", Value: "E42"}, {Key: "text", Value: "failed"}})
}

func TestAnEscapedDollarSignMarksAFieldName(t *testing.T) {
	doc, err := parseCanonical([]byte(`{"v": {"\u0024numberInt": "7"}}`))
	require.NoError(t, err)
	require.Equal(t, marshal(t, bson.M{"v": bson.M{"$numberInt": "7"}}), doc)
}

func TestWhatIsNotCanonicalIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		``:               "not JSON",
		`{"a":`:          "not JSON",
		`[]`:             "document_mode: change_event",
		`{"a":[1]}`:      "json_marshal_mode: canonical",
		`{"\u0000":"a"}`: "NUL",
		strings.Repeat(`{"a":`, 2000) + `null` + strings.Repeat(`}`, 2000): "levels deep",
	} {
		_, err := parseCanonical([]byte(text))
		require.ErrorContains(t, err, cause)
	}
}

func FuzzParseCanonical(f *testing.F) {
	f.Add(`{"a":[{"$numberInt":"1"},{"$date":{"$numberLong":"1"}},"\"",null,true]}`)
	f.Add(`{"a":{"$code":"x","$scope":{"b":{"$timestamp":{"t":1,"i":2}}}}}`)
	f.Add(`{"a":{"$binary":{"base64":"AA==","subType":"02"}},"b":{"$regularExpression":{"pattern":"a","options":""}}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if doc, err := parseCanonical([]byte(text)); err == nil {
			_, err = extjson.AppendDocument(nil, doc, extjson.Canonical)
			require.NoError(t, err, "the parser made malformed BSON")
		}
	})
}
