package extjson_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

func parseCanonical(text []byte) (bson.Raw, error) { return extjson.ParseCanonical(nil, text) }

func requireSurvivesJSON(t *testing.T, value any) {
	t.Helper()
	doc := bsontest.Marshal(t, bson.D{{Key: "v", Value: value}})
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

func TestRandomDocumentsParseAsWithTheDriver(t *testing.T) {
	random := bsontest.NewRandom(1)
	for range 5000 {
		text := encode(t, bsontest.Marshal(t, random.Document(3)), extjson.Canonical)
		got, err := parseCanonical([]byte(text))
		require.NoError(t, err, text)
		var want bson.Raw
		require.NoError(t, bson.UnmarshalExtJSON([]byte(text), true, &want), text)
		require.Equal(t, want, got, text)
	}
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
	for _, text := range []string{"007", "-0", "+7", "", "-", "7.0", "9223372036854775808", "-9223372036854775809", "18446744073709551617"} {
		requireSurvivesJSON(t, bson.A{bson.M{"$numberInt": text}, bson.M{"$numberLong": text}})
	}
	requireSurvivesJSON(t, bson.A{bson.M{"$numberInt": "2147483648"}, bson.M{"$oid": "65F1C0DE8A3B4C5D6E7F8091"}, bson.M{"$oid": "65f1"}})
	requireSurvivesJSON(t, bson.D{{Key: "$numberInt", Value: "7"}, {Key: "unit", Value: "kg"}})
	requireSurvivesJSON(t, bson.D{{Key: "$code", Value: "E42"}, {Key: "text", Value: "failed"}})
}

func TestAnEscapedDollarSignMarksAFieldName(t *testing.T) {
	doc, err := parseCanonical([]byte(`{"v": {"\u0024numberInt": "7"}}`))
	require.NoError(t, err)
	require.Equal(t, bsontest.Marshal(t, bson.D{{Key: "v", Value: bson.M{"$numberInt": "7"}}}), doc)
}

func TestWhatIsNotCanonicalIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range map[string]string{
		``:               "not JSON",
		`{"a":`:          "not JSON",
		`[]`:             "not a JSON object",
		`{"a":[1]}`:      "without a type",
		`{"a":"b",}`:     "not JSON",
		`{"a":"b"}}`:     "not JSON",
		`{"a":"\x"}`:     "not JSON",
		"{\"a\":\"\n\"}": "not JSON",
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
	f.Add(`{"a":[{"$numberDecimal":"-1.50"},{"$numberDouble":"1.5"},{"$binary":{"base64":"AA==","subType":"04"}},"é\n\u00e9"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		doc, err := parseCanonical([]byte(text))
		if err != nil {
			return
		}
		require.True(t, json.Valid([]byte(text)), "the parser took what is no JSON")
		_, err = extjson.AppendDocument(nil, doc, extjson.Canonical)
		require.NoError(t, err, "the parser made malformed BSON")
	})
}

func BenchmarkParseCanonical(b *testing.B) {
	text, err := extjson.AppendDocument(nil, bsontest.Order(b), extjson.Canonical)
	require.NoError(b, err)
	b.ReportAllocs()
	var dst []byte
	for b.Loop() {
		dst, _ = extjson.ParseCanonical(dst[:0], text)
	}
}
