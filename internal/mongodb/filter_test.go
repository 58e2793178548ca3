package mongodb

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFilterKnowsWhichWritesMayChangeItsVerdict(t *testing.T) {
	for query, c := range map[string]struct{ reads, not string }{
		`{"a.b": 1}`: {"a a.b a.b.c a.0 a.3.c", "a.c a.bb aa b"},
		`{"a.0.b": 1, "c": {"$elemMatch": {"d": 1}}}`:                           {"a.1 a.x c.0.e", "b d"},
		`{"$or": [{"a": 1}, {"$nor": [{"b": "$c"}]}], "$comment": "$d"}`:        {"a b", "c d"},
		`{"$expr": {"$gt": ["$a.b", {"$add": ["$c", 1]}]}}`:                     {"a c.d", "a.c b"},
		`{"$expr": {"$gt": [{"$bsonSize": "$$ROOT"}, 9]}}`:                      {reads: "any"},
		`{"$expr": {"$getField": "a.b"}}`:                                       {reads: "any"},
		`{"$jsonSchema": {"maxProperties": 3}}`:                                 {reads: "any"},
		`{"note": "$$NOW", "$expr": {"$eq": ["$kind", {"$literal": "$$NOW"}]}}`: {"note kind", "other"},
	} {
		filter, err := ParseFilter(query)
		require.NoError(t, err)
		for path := range strings.FieldsSeq(c.reads) {
			assert.True(t, filter.Reads(path), "%s reads %s", query, path)
		}
		for path := range strings.FieldsSeq(c.not) {
			assert.False(t, filter.Reads(path), "%s does not read %s", query, path)
		}
	}
}
