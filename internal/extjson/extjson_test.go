package extjson_test

import (
	"bytes"
	"encoding/json"
	"math"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

var modes = map[string]extjson.Mode{"canonical": extjson.Canonical, "relaxed": extjson.Relaxed, "plain": extjson.Plain}

func encode(t *testing.T, doc bson.Raw, mode extjson.Mode) string {
	t.Helper()
	out, err := extjson.AppendDocument(nil, doc, mode)
	require.NoError(t, err)
	return string(out)
}

func TestAgreesWithTheDriver(t *testing.T) {
	random := bsontest.NewRandom(1)
	roomy := make([]byte, 0, 1<<16)
	for range 5000 {
		doc := bsontest.Marshal(t, random.Document(3))
		for _, mode := range []extjson.Mode{extjson.Canonical, extjson.Relaxed} {
			want, err := bson.MarshalExtJSON(doc, mode == extjson.Canonical, false)
			require.NoError(t, err)
			// The word-at-a-time paths need spare room, and the others run without it.
			require.Equal(t, string(want), encode(t, doc, mode))
			got, err := extjson.AppendDocument(append(roomy, "kept"...), doc, mode)
			require.NoError(t, err)
			require.Equal(t, "kept"+string(want), string(got))
		}
	}
}

func TestPlainValues(t *testing.T) {
	id, err := bson.ObjectIDFromHex("65f1c0de8a3b4c5d6e7f8091")
	require.NoError(t, err)
	price, err := bson.ParseDecimal128("19.90")
	require.NoError(t, err)
	sixteen := []byte("0123456789abcdef")
	newYear := func(year int) time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) }

	for _, c := range []struct {
		value any
		want  string
	}{
		{int32(-7), `-7`},
		{int64(math.MaxInt64), `9223372036854775807`},
		{10.0, `10.0`},
		{1234567.5, `1234567.5`},
		{1e20, `100000000000000000000.0`},
		{1e21, `1E+21`},
		{math.Copysign(0, -1), `-0.0`},
		{math.NaN(), `null`},
		{math.Inf(-1), `null`},
		{price, `"19.90"`},
		{id, `"65f1c0de8a3b4c5d6e7f8091"`},
		{bson.DateTime(1710342245120), `"2024-03-13T15:04:05.120Z"`},
		{bson.DateTime(-1), `"1969-12-31T23:59:59.999Z"`},
		{newYear(0), `"0000-01-01T00:00:00.000Z"`},
		{newYear(0).Add(-time.Millisecond), `null`},
		{newYear(10000).Add(-time.Millisecond), `"9999-12-31T23:59:59.999Z"`},
		{newYear(10000), `null`},
		{bson.Binary{Subtype: 4, Data: sixteen}, `"30313233-3435-3637-3839-616263646566"`},
		{bson.Binary{Subtype: 4, Data: sixteen[:3]}, `"MDEy"`},
		{bson.Binary{Subtype: 3, Data: sixteen}, `"MDEyMzQ1Njc4OWFiY2RlZg=="`},
		{bson.Binary{Subtype: 2, Data: sixteen[:3]}, `"MDEy"`},
		{bson.Timestamp{T: math.MaxUint32, I: 2}, `{"t":4294967295,"i":2}`},
		{bson.Regex{Pattern: `^a\d`, Options: "im"}, `"/^a\\d/im"`},
		{bson.Symbol("s"), `"s"`},
		{bson.JavaScript("f()"), `"f()"`},
		{bson.Undefined{}, `null`},
		{bson.MinKey{}, `"{\"$minKey\":1}"`},
		{bson.MaxKey{}, `"{\"$maxKey\":1}"`},
		{bson.DBPointer{DB: "d.c", Pointer: id}, `"{\"$dbPointer\":{\"$ref\":\"d.c\",\"$id\":{\"$oid\":\"65f1c0de8a3b4c5d6e7f8091\"}}}"`},
		{bson.CodeWithScope{Code: "x", Scope: bson.D{{Key: "x", Value: true}}}, `"{\"$code\":\"x\",\"$scope\":{\"x\":true}}"`},
		{bson.D{{Key: "k\xdc", Value: "v\xdc"}}, `{"k\ufffd":"v\ufffd"}`},
	} {
		doc := bsontest.Marshal(t, bson.D{{Key: "v", Value: c.value}})
		got, err := extjson.AppendValue(nil, doc.Lookup("v"), extjson.Plain)
		require.NoError(t, err)
		require.Equal(t, c.want, string(got), "%#v", c.value)
	}
}

func TestEveryByteAtEveryOffsetOfAString(t *testing.T) {
	for b := range 256 {
		for offset := range 41 {
			text := bytes.Repeat([]byte{'x'}, 41)
			text[offset] = byte(b)
			var got string
			require.NoError(t, json.Unmarshal(extjson.AppendString(nil, string(text)), &got))
			require.Equal(t, string(bytes.Runes(text)), got)
		}
	}
}

func TestNestingLimit(t *testing.T) {
	require.True(t, json.Valid([]byte(encode(t, bsontest.Nested(extjson.MaxDepth), extjson.Canonical))))
	for _, depth := range []int{extjson.MaxDepth + 1, 1_000_000} {
		_, err := extjson.AppendDocument(nil, bsontest.Nested(depth), extjson.Canonical)
		require.ErrorIs(t, err, extjson.ErrTooDeep)
	}
}

func TestATruncatedValueIsRefusedAndDstKept(t *testing.T) {
	random := bsontest.NewRandom(2)
	for range 300 {
		value := bsontest.Marshal(t, bson.D{{Key: "v", Value: random.Value(1)}}).Lookup("v")
		for size := range len(value.Value) {
			out, err := extjson.AppendValue([]byte("kept"), bson.RawValue{Type: value.Type, Value: value.Value[:size]}, extjson.Plain)
			require.ErrorIs(t, err, extjson.ErrMalformed)
			require.Equal(t, "kept", string(out))
		}
	}
}

func TestNoAllocation(t *testing.T) {
	random := bsontest.NewRandom(3)
	var values bson.A
	for range 500 {
		values = append(values, random.Value(2))
	}
	doc := bsontest.Marshal(t, bson.D{{Key: "values", Value: values}})
	text := string(bsontest.Order(t))
	dst := make([]byte, 0, 1<<20)
	for name, mode := range modes {
		require.Zero(t, testing.AllocsPerRun(5, func() {
			out, _ := extjson.AppendDocument(dst, doc, mode)
			extjson.AppendString(out, text)
		}), name)
	}
}

func FuzzAppendDocument(f *testing.F) {
	random := bsontest.NewRandom(4)
	for range 50 {
		f.Add([]byte(bsontest.Marshal(f, random.Document(2))))
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		for _, mode := range modes {
			out, err := extjson.AppendDocument(nil, doc, mode)
			roomy, roomyErr := extjson.AppendDocument(make([]byte, 0, 4096), doc, mode)
			require.Equal(t, err, roomyErr)
			require.Equal(t, string(out), string(roomy))
			if err == nil {
				require.NoError(t, bson.Raw(doc).Validate())
				require.True(t, json.Valid(out) && utf8.Valid(out), "%s", out)
			}
		}
	})
}

func BenchmarkAppendDocument(b *testing.B) {
	doc := bsontest.Order(b)
	for name, mode := range modes {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(doc)))
			b.ReportAllocs()
			var dst []byte
			for b.Loop() {
				dst, _ = extjson.AppendDocument(dst[:0], doc, mode)
			}
		})
	}
}
