package audit

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

func TestWhatAKeyStandsFor(t *testing.T) {
	const hex = "65a000000000000000000001"
	for text, c := range map[string]struct{ fits, misses []string }{
		`123`:                                  {[]string{`123`, `{"$numberLong":"123"}`, `123.0`, `{"$numberDecimal":"1.230E2"}`, `"123"`}, []string{`123.5`}},
		`0123`:                                 {[]string{`"0123"`}, []string{`123`}},
		`"123"`:                                {[]string{`"123"`}, []string{`123`}},
		`0.1`:                                  {[]string{`0.1`, `{"$numberDecimal":"0.1"}`}, nil},
		`9007199254740993`:                     {[]string{`9007199254740993`}, []string{`9007199254740992`}},
		`1e999999999`:                          {[]string{`"1e999999999"`}, []string{`{"$numberDouble":"Infinity"}`}},
		hex:                                    {[]string{`{"$oid":"` + hex + `"}`, `"` + hex + `"`}, nil},
		`{"a":1,"b":"x"}`:                      {[]string{`{"a":1.0,"b":"x"}`}, []string{`{"b":"x","a":1}`}},
		`{"_id":{"_id":1}}`:                    {[]string{`{"_id":1}`}, []string{`1`}},
		`{"$ne":null}`:                         {nil, []string{`1`, `"a"`, `null`}},
		`00000000-0000-0000-0000-000000000001`: {[]string{`{"$uuid":"00000000-0000-0000-0000-000000000001"}`}, nil},
	} {
		k, err := parseKey(text)
		require.NoError(t, err)
		for _, stored := range slices.Concat(c.fits, c.misses) {
			id, err := extjson.ParseValue([]byte(stored))
			require.NoError(t, err)
			found := slices.ContainsFunc(k.ids, func(v bson.RawValue) bool { return valueDigest(v) == valueDigest(id) })
			require.Equal(t, slices.Contains(c.fits, stored), found, "key %s, _id %s", text, stored)
		}
	}
}

func TestABadRequestNamesItsParameter(t *testing.T) {
	for name, values := range map[string][]string{
		paramKey:    {"", `{`, `{"$oid":"zz"}`, `"a","b":1`, strings.Repeat("k", maxParameterBytes+1)},
		paramField:  {"", "a..b", ".a", "[", "[]", "[1]"},
		paramLimit:  {"0", "-1", "1001", "ten"},
		paramCursor: {"yesterday"},
	} {
		for _, value := range values {
			parameters := map[string]string{paramKey: "1", paramField: "a"}
			parameters[name] = value
			_, err := parseRequest(func(name string) (string, bool) { return parameters[name], true })
			require.ErrorContains(t, err, name, value)
		}
	}
}
