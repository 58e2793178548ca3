package request_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/request"
)

var shop = cdc.Scope{Database: "shop", Names: []string{"orders"}}

const orders = `{"action": "copy", "collection": "orders"`

// filters maps a valid request to its filter.
var filters = map[string]string{
	orders + `}`: "",
	orders + `, "database": "shop", "filter": null}`:   "",
	orders + `, "filter": {}}`:                         "",
	orders + `, "filter": {"n": 9007199254740993}}`:    `{"n": {"$numberLong":"9007199254740993"}}`,
	orders + `, "filter": "{\"b\": true, \"a\": {}}"}`: `{"b": true,"a": {}}`,
}

var causes = map[string]string{
	``:                                       "one JSON object",
	`[]`:                                     "one JSON object",
	orders + `} {}`:                          "one JSON object",
	orders + ", \"database\": \"\xff\"}":     "one JSON object",
	`{"collection": "orders"}`:               `action must be "copy"`,
	`{"action": "copy"}`:                     "collection is missing",
	`{"action": "copy", "collection": 1}`:    "collection must be a string",
	`{"action": "copy", "collection": "x"}`:  `collection "x" is not captured`,
	orders + `, "database": "admin"}`:        `database "admin" is not captured`,
	orders + `, "Filter": {"a": 1}}`:         `"Filter" is not one of`,
	orders + `, "filter": 1, "filter": {}}`:  "filter is given twice",
	orders + `, "filter": [1]}`:              "filter must be a JSON object",
	orders + `, "filter": "{a: 1}"}`:         "filter is not Extended JSON",
	orders + `, "filter": {"a":{"$oid":1}}}`: "filter is not Extended JSON",
}

func TestAValidRequestKeepsItsFilterExactly(t *testing.T) {
	for body, filter := range filters {
		c, err := request.Parse([]byte(body), shop)
		require.NoError(t, err, body)
		require.Equal(t, cdc.Namespace{Database: "shop", Collection: "orders"}, c.Namespace)
		require.Equal(t, filter, c.Filter.String(), body)
		require.Equal(t, filter == "", c.Filter == nil, body)
	}
}

func TestABadRequestIsRefusedWithItsCause(t *testing.T) {
	for body, cause := range causes {
		_, err := request.Parse([]byte(body), shop)
		require.ErrorContains(t, err, cause, body)
	}
}

func TestTheLimitsOfSize(t *testing.T) {
	_, err := request.Parse([]byte(orders+strings.Repeat(" ", request.MostBodyBytes)+"}"), shop)
	require.ErrorContains(t, err, "at most 65536")
	_, err = request.Parse([]byte(orders+`, "filter": {"n": {"$in": [`+strings.Repeat("1,", 2000)+`1]}}}`), shop)
	require.ErrorContains(t, err, "at most 16384")
}

func TestWithPatternsARequestIsForEachDatabaseUnlessItNamesOne(t *testing.T) {
	tenants, err := cdc.CompilePatterns([]string{"t_.*"})
	require.NoError(t, err)
	for body, database := range map[string]string{orders + `}`: "", orders + `, "database": "t_1"}`: "t_1"} {
		c, err := request.Parse([]byte(body), cdc.Scope{Database: "shop", Databases: tenants, Names: shop.Names})
		require.NoError(t, err)
		require.Equal(t, database, c.Namespace.Database)
	}
}

func FuzzParse(f *testing.F) {
	for _, seeds := range []map[string]string{filters, causes} {
		for body := range seeds {
			f.Add([]byte(body))
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		c, err := request.Parse(body, shop)
		if err != nil {
			require.Less(t, len(err.Error()), 2000, "a cause must fit a line of the log")
			return
		}
		require.True(t, json.Valid(body))
		require.True(t, shop.Captures(c.Namespace))
		if c.Filter != nil {
			require.NoError(t, c.Filter.Validate())
			require.LessOrEqual(t, len(c.Filter), request.MostFilterBytes)
		}
	})
}
