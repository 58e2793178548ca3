package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/schema"
)

func declare(t *testing.T, tracker *schema.Tracker, jsonSchema string, excluded ...string) *schema.Tracker {
	t.Helper()
	paths, err := exclude.Compile(excluded)
	require.NoError(t, err)
	tracker.Declare(schema.Declaration{Validator: bsontest.Parse(t, `{"$jsonSchema":`+jsonSchema+`}`), Excluded: paths})
	return tracker
}

func TestValidatorTypes(t *testing.T) {
	for rule, want := range map[string]string{
		`{"bsonType":"int"}`:                                          "INT32",
		`{"bsonType":["int","long"]}`:                                 "INT64",
		`{"bsonType":["long","double"]}`:                              "(INT64|FLOAT64)",
		`{"type":"number"}`:                                           "FLOAT64",
		`{"type":["boolean","null"]}`:                                 "BOOLEAN?",
		`{"bsonType":["objectId","decimal"]}`:                         "STRING",
		`{"bsonType":"date"}`:                                         "TIMESTAMP",
		`{"bsonType":"timestamp"}`:                                    "{i:INT64? t:INT64?}",
		`{"enum":["a","b"]}`:                                          "STRING",
		`{"enum":["a",1,null]}`:                                       "(INT32|STRING)?",
		`{"enum":[[1],{"a":1}]}`:                                      "({}|[NULL?])",
		`{"bsonType":"long","enum":[1,2]}`:                            "INT64",
		`{"bsonType":"array"}`:                                        "[NULL?]",
		`{"items":{"bsonType":"string"}}`:                             "[STRING]",
		`{"items":[{"bsonType":"string"}]}`:                           "[NULL?]",
		`{"bsonType":"int","properties":{}}`:                          "INT32",
		`{"allOf":[{"type":"number"},{"bsonType":["int","string"]}]}`: "INT32",
		`{"bsonType":"object","required":["a"],"properties":{"a":{"bsonType":"bool"},"b":{"enum":[1.5]}}}`:    "{a:BOOLEAN b:FLOAT64?}",
		`{"bsonType":"array","items":{"required":["a"],"properties":{"a":{"bsonType":["string","double"]}}}}`: "[{a:(FLOAT64|STRING)}]",
	} {
		tracker := declare(t, newTracker(), `{"required":["x"],"properties":{"x":`+rule+`}}`)
		require.Equal(t, "{x:"+want+"}", observe(t, tracker), rule)
	}
}

func TestAValidatorInsideAnd(t *testing.T) {
	tracker := newTracker()
	tracker.Declare(schema.Declaration{Validator: bsontest.Parse(t, `{"$and":[{"a":{"$gt":0}},{"$jsonSchema":{"required":["a"]}},
		{"$and":[{"$jsonSchema":{"properties":{"a":{"bsonType":"long"}}}}]}]}`)})
	require.Equal(t, "{a:INT64}", observe(t, tracker))
}

func TestAValidatorThatPromisesNoSchemaLeavesItUnknown(t *testing.T) {
	for _, validator := range []bson.Raw{nil, bsontest.Parse(t, `{"a":1}`), bsontest.Parse(t, `{"$or":[{"$jsonSchema":{"required":["a"]}},{"b":1}]}`)} {
		tracker := newTracker()
		tracker.Declare(schema.Declaration{Validator: validator})
		require.Nil(t, tracker.Value())
	}
}

func TestDocumentsFillInWhatAValidatorLeavesOpen(t *testing.T) {
	tracker := declare(t, newTracker(), `{"required":["id","any"],"properties":{"id":{"bsonType":"binData"}}}`)
	require.Equal(t, "{}", observe(t, tracker))
	require.Equal(t, "{any:INT32 extra:BOOLEAN? id:STRING}",
		observe(t, tracker, `{"id":{"$uuid":"30313233-3435-3637-3839-616263646566"},"any":1,"extra":true}`))
}

func TestADocumentThatBreaksItsValidatorWidensTheSchema(t *testing.T) {
	const rule = `{"required":["a","b"],"properties":{"a":{"bsonType":"double"},"b":{"bsonType":"double"}}}`
	for doc, want := range map[string]string{
		`{"b":1,"a":2}`:                       "{a:FLOAT64 b:FLOAT64}",
		`{"a":"x","b":1}`:                     "{a:(FLOAT64|STRING) b:FLOAT64}",
		`{"a":1}`:                             "{a:FLOAT64 b:FLOAT64?}",
		`{"a":1,"a":2}`:                       "{a:FLOAT64 b:FLOAT64?}",
		`{"a":1,"b":null}`:                    "{a:FLOAT64 b:FLOAT64?}",
		`{"a":1,"b":{"$numberDouble":"NaN"}}`: "{a:FLOAT64 b:FLOAT64?}",
	} {
		tracker := declare(t, newTracker(), rule)
		require.Equal(t, want, observe(t, tracker, doc), doc)
		widened := tracker.Value()
		require.Equal(t, identity(widened), identity(declare(t, tracker, rule, "other").Value()), "declaring again changed it")
	}
}

func TestALaterValidatorOnlyWidens(t *testing.T) {
	tracker := declare(t, newTracker(), `{"required":["kept","freed"],"properties":{"kept":{"bsonType":"int"},"freed":{"bsonType":"long"}}}`)
	declare(t, tracker, `{"required":["kept","new"],"properties":{"kept":{"bsonType":"long"},"freed":{"bsonType":"int"},
		"new":{"required":["a"],"properties":{"a":{"bsonType":"date"}}}}}`)
	require.Equal(t, "{freed:INT64? kept:INT64 new:{a:TIMESTAMP}?}", observe(t, tracker))
}

func TestExcludedPathsLeaveTheSchema(t *testing.T) {
	set := schema.NewSet()
	observe(t, set.Collection(named("c")), `{"ssn":"x","cards":[[{"pan":"x","kind":"y"}]],"first":[{"pan":"x"}]}`)
	set.Changed()
	declare(t, set.Collection(named("c")), `{"required":["pin"],"properties":{"pin":{"bsonType":"int"}}}`, "ssn", "pin", "cards.pan", "first.0.pan")

	const want = "{cards:[[{kind:STRING?}?]?]? first:[{pan:STRING?}?]?}"
	require.Equal(t, want, observe(t, set.Collection(named("c")), `{"cards":[]}`))
	require.Equal(t, want, observe(t, restored(t, set).Collection(named("c"))))
}

func TestAWildcardReachesObjectsArraysAndMaps(t *testing.T) {
	set := schema.NewSet()
	tracker := set.Collection(named("c"))
	observe(t, tracker, `{"object":{"x":{"pan":1,"kind":1}},"array":[{"pan":1,"kind":1}],"all":[{"pan":1}]}`)
	for i := range 2000 {
		tracker.Observe(bsontest.Parse(t, fmt.Sprintf(`{"map":{"k%d":{"pan":1,"kind":1}}}`, i)))
	}
	paths, err := exclude.Compile([]string{"object.*.pan", "array.*.pan", "map.*.pan", "all.*"})
	require.NoError(t, err)
	set.Exclude(func(cdc.Namespace) *exclude.Paths { return paths })

	stored := observe(t, restored(t, set).Collection(named("c")))
	require.NotContains(t, stored, "pan")
	require.NotContains(t, stored, "k1", "the field has become a map")
	require.Equal(t, 3, strings.Count(stored, "kind"), stored)
	observe(t, tracker, `{"all":[null]}`)
}

func TestRepeatingADeclarationCostsNoAllocation(t *testing.T) {
	tracker, validator := newTracker(), bsontest.Parse(t, `{"$jsonSchema":{"required":["a"]}}`)
	require.Zero(t, testing.AllocsPerRun(3, func() { tracker.Declare(schema.Declaration{Validator: validator}) }))
}
