package knownkeys

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

func document(t *testing.T, extJSON string) (doc bson.Raw) {
	t.Helper()
	require.NoError(t, bson.UnmarshalExtJSON([]byte(extJSON), false, &doc), extJSON)
	return doc
}

func TestAKeyComesOutInTheOrderOfADocumentKey(t *testing.T) {
	sharded := &cdc.Collection{UUID: "u", ShardKey: []string{"region", "owner.id"}}
	for given, want := range map[string]string{
		`{"_id": 1, "owner.id": 2, "region": "eu"}`: `{"region": "eu", "owner.id": 2, "_id": 1}`,
		`{"_id": 9007199254740993}`:                 `{"_id": {"$numberLong": "9007199254740993"}}`,
		`{"_id": {"b": 1, "a": 2}}`:                 `{"_id": {"b": 1, "a": 2}}`,
		`{"_id": {"$ref": "users", "$id": 1}}`:      `{"_id": {"$ref": "users", "$id": 1}}`,
		`{"_id": null}`:                             `{"_id": null}`,
	} {
		key, err := parseKey([]byte(given), sharded)
		require.NoError(t, err, given)
		assert.Equal(t, document(t, want), key, given)
	}
}

func TestAMalformedKeyIsRefused(t *testing.T) {
	for body, cause := range map[string]string{
		`65f1a0000000000000000001`: "one JSON object",
		`"a"`:                      "one JSON object",
		`[{"_id": 1}]`:             "one JSON object",
		`{"_id": 1`:                "one JSON object",
		`{"_id": 1}{"_id": 2}`:     "one JSON object",
		`{_id: ObjectId("65f1a0000000000000000001")}`:   "one JSON object",
		"{\"_id\": \"caf\xe9\"}":                        "UTF-8",
		`{"id": 1}`:                                     "no _id",
		`{"_id": [1]}`:                                  "no _id",
		`{"_id": {"$regex": "a", "$options": ""}}`:      "_id",
		`{"_id": {"$gt": 0}}`:                           "no Extended JSON value",
		`{"_id": {"$oid": "65f1"}}`:                     "ObjectID",
		`{"_id": 1, "total": 2}`:                        "only the fields",
		`{"_id": 1, "_id": 2}`:                          "once each",
		`{"_id": "` + strings.Repeat("x", 1<<20) + `"}`: "longer than",
	} {
		_, err := parseKey([]byte(body), &cdc.Collection{UUID: "u"})
		assert.ErrorContains(t, err, cause, "%.60s", body)
	}
}

func TestAShardKeyOfAnotherTypeIsADoubtAndAnotherValueIsNot(t *testing.T) {
	for _, c := range []struct {
		doc, key string
		doubt    bool
	}{
		{`{"_id": 1, "zone": 7}`, `{"zone": "7", "_id": 1}`, true},
		{`{"_id": 1, "a": {"zone": 7}}`, `{"a.zone": "7", "_id": 1}`, true},
		{`{"_id": 1}`, `{"zone": null, "_id": 1}`, true},
		{`{"_id": 1, "zone": 7}`, `{"zone": 8.5, "_id": 1}`, false},
		{`{"_id": 1, "zone": 7}`, `{"zone": null, "_id": 1}`, false},
		{`{"_id": 1, "zone": null}`, `{"zone": 7, "_id": 1}`, false},
		{`{"_id": 1}`, `{"zone": 7, "_id": 1}`, false},
	} {
		assert.Equal(t, c.doubt, differsInType(document(t, c.doc), document(t, c.key)), "%s against %s", c.key, c.doc)
	}
}
