package cdc

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

func doc(t *testing.T, text string) bson.Raw {
	t.Helper()
	var raw bson.Raw
	require.NoError(t, bson.UnmarshalExtJSON([]byte(text), false, &raw))
	return raw
}

func TestValuesAreTheSameJustWhenTheServerSaysSo(t *testing.T) {
	classes := [][]string{
		{`1`, `1.0`, `{"$numberLong":"1"}`, `{"$numberDecimal":"1.00"}`},
		{`0`, `-0.0`, `{"$numberDecimal":"-0E+5"}`},
		{`0.5`, `{"$numberDecimal":"0.50"}`},
		{`0.1`},
		{`{"$numberDecimal":"0.1"}`},
		{`9007199254740992`, `9007199254740992.0`},
		{`9007199254740993`, `{"$numberDecimal":"9007199254740993"}`},
		{`1e19`, `{"$numberDecimal":"1E+19"}`},
		{`{"$numberDouble":"NaN"}`, `{"$numberDecimal":"NaN"}`},
		{`{"$numberDouble":"-Infinity"}`, `{"$numberDecimal":"-Infinity"}`},
		{`{"$numberDouble":"Infinity"}`},
		{`"1"`, `{"$symbol":"1"}`},
		{`{"a":1,"b":[2]}`, `{"a":1.0,"b":[{"$numberLong":"2"}]}`},
		{`{"b":[2],"a":1}`},
		{`{"a":{},"b":1}`},
		{`{"a":{"b":1}}`},
		{`null`},
	}
	for i, class := range classes {
		for j, other := range classes {
			for _, a := range class {
				for _, b := range other {
					require.Equal(t, i == j, SameValue(ID(doc(t, `{"_id":`+a+`}`)), ID(doc(t, `{"_id":`+b+`}`))), "%s and %s", a, b)
				}
			}
		}
	}
}

func TestAKeyIsWrittenAsTheChangeStreamWritesIt(t *testing.T) {
	stored := doc(t, `{"x":0,"_id":1,"b":2,"a":{"c":3}}`)
	for want, shardKey := range map[string][]string{
		`{"_id":1}`:               nil,
		`{"a.c":3,"b":2,"_id":1}`: {"a.c", "missing", "b"},
		`{"_id":1,"b":2}`:         {"_id", "b"},
	} {
		key := (&Collection{ShardKey: shardKey}).AppendKey(nil, stored)
		require.Equal(t, doc(t, want), bson.Raw(key))
		require.True(t, HasKey(stored, key))
	}
	require.False(t, HasKey(stored, doc(t, `{"b":3,"_id":1}`)))
}
