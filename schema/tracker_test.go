package schema_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/integration/schematest"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/schema"
)

func newTracker() *schema.Tracker { return schema.NewSet().Collection(named("c")) }

// observe shows the tracker each document, checks that it fits, and returns the schema's notation.
func observe(t *testing.T, tracker *schema.Tracker, docs ...string) string {
	t.Helper()
	for _, text := range docs {
		doc := bsontest.Parse(t, text)
		tracker.Observe(doc)
		requireFits(t, tracker, doc)
	}
	return schematest.Notation(t, tracker.Value())
}

func requireFits(t *testing.T, tracker *schema.Tracker, docs ...bson.Raw) {
	t.Helper()
	for _, doc := range docs {
		body, err := extjson.AppendDocument(nil, doc, extjson.Plain)
		require.NoError(t, err)
		schematest.RequireFits(t, tracker.Value(), body)
	}
}

func identity(value any) uintptr { return reflect.ValueOf(value).Pointer() }

func TestWidening(t *testing.T) {
	const long, largeLong = `{"$numberLong":"5"}`, `{"$numberLong":"9007199254740993"}`
	for want, values := range map[string][]string{
		"NULL":                   {`null`, `{"$undefined":true}`, `{"$numberDouble":"NaN"}`, `{"$date":{"$numberLong":"253402300800000"}}`},
		"INT32":                  {`1`, `null`},
		"INT64":                  {`1`, long, largeLong},
		"FLOAT64":                {`1`, long, `1.5`, `{"$numberDouble":"Infinity"}`},
		"(INT64|FLOAT64)":        {`1.5`, largeLong},
		"(INT64|FLOAT64|STRING)": {`10`, `10.1`, largeLong, `{"$numberDecimal":"1.10"}`, `"n/a"`},
		"STRING":                 {`{"$oid":"65f1c0de8a3b4c5d6e7f8091"}`, `{"$uuid":"30313233-3435-3637-3839-616263646566"}`, `{"$minKey":1}`},
		"BYTE_ARRAY":             {`{"$binary":{"base64":"AQ==","subType":"00"}}`, `{"$binary":{"base64":"AQ==","subType":"04"}}`},
		"TIMESTAMP":              {`null`, `{"$date":"2024-01-01T00:00:00Z"}`},
		"{i:INT64? t:INT64?}":    {`{"$timestamp":{"t":1,"i":2}}`},
		"{a:{b:FLOAT64?}?}":      {`{}`, `{"a":{"b":1}}`, `{"a":{"b":1.5}}`},
		"[NULL?]":                {`[]`},
		"[{a:INT32? b:INT32?}?]": {`[]`, `[{"a":1},{"b":2}]`, `[{"a":null},{"a":1}]`},
		"[[INT32?]?]":            {`[[1],[2]]`, `[]`},
		"[(INT32|STRING)?]":      {`[1,"s"]`},
		"(BOOLEAN|{}|[INT32?])":  {`true`, `{}`, `[1]`},
	} {
		var docs []string
		for _, value := range values {
			docs = append(docs, `{"x":`+value+`}`)
		}
		require.Equal(t, "{x:"+want+"?}", observe(t, newTracker(), docs...))
		slices.Reverse(docs)
		require.Equal(t, "{x:"+want+"?}", observe(t, newTracker(), docs...), "in reverse")
	}
}

func TestTheValueIsSharedUntilTheSchemaWidens(t *testing.T) {
	tracker := newTracker()
	require.Nil(t, tracker.Value())
	observe(t, tracker, `{"a":1.5,"b":["x"],"c":{"d":true}}`)
	before := tracker.Value()
	require.Equal(t, "c", before.(map[string]any)["name"])

	observe(t, tracker, `{"c":{},"b":[null],"a":1}`, `{"a":null,"b":[]}`, `{}`)
	require.Equal(t, identity(before), identity(tracker.Value()))

	observe(t, tracker, `{"c":{"d":1}}`)
	require.NotEqual(t, identity(before), identity(tracker.Value()))
	require.Equal(t, "{a:FLOAT64? b:[STRING?]? c:{d:BOOLEAN?}?}", schematest.Notation(t, before), "a value that was handed out changed")
}

func TestRandomDocumentsFitForGood(t *testing.T) {
	for seed := range uint64(30) {
		random := bsontest.NewRandom(seed, "a", "b", "ab", "", "k\xdc", "a.b")
		set := schema.NewSet()
		tracker := set.Collection(named("c"))
		var docs []bson.Raw
		for i := range 25 {
			if i == int(seed%3)*10 && seed%2 == 0 {
				tracker.Declare(schema.Declaration{Validator: bsontest.Parse(t, `{"$jsonSchema":{"required":["a","b"],"properties":{
					"a":{"required":["a"],"properties":{"a":{"bsonType":"number"}}},"b":{"items":{"bsonType":"date"}}}}}`)})
			}
			docs = append(docs, bsontest.Marshal(t, random.Document(3)))
			tracker.Observe(docs[i])
			requireFits(t, tracker, docs[i], docs[random.IntN(i+1)])
		}
		requireFits(t, tracker, docs...)

		settled := tracker.Value()
		again := restored(t, set).Collection(named("c"))
		require.Equal(t, settled, again.Value())
		for _, doc := range docs {
			tracker.Observe(doc)
			again.Observe(doc)
		}
		require.Equal(t, identity(settled), identity(tracker.Value()))
		require.Equal(t, settled, again.Value())
	}
}

func TestOrderDoesNotMatter(t *testing.T) {
	for seed := range uint64(100) {
		random := bsontest.NewRandom(seed, "a", "b", "c", "d")
		docs := []bson.D{random.Document(3), random.Document(3), random.Document(3), random.Document(3)}
		forward, backward := newTracker(), newTracker()
		for _, doc := range docs {
			forward.Observe(bsontest.Marshal(t, doc))
		}
		for _, doc := range slices.Backward(docs) {
			slices.Reverse(doc)
			backward.Observe(bsontest.Marshal(t, doc))
		}
		require.Equal(t, forward.Value(), backward.Value())
	}
}

func TestAKnownShapeCostsNoAllocation(t *testing.T) {
	random := bsontest.NewRandom(1, "a", "b", "c", "a rather long name, of more than thirty-two bytes")
	docs := []bson.Raw{bsontest.Order(t)}
	for i := range 200 {
		keyed := bson.E{Key: "keyed", Value: bson.D{{Key: fmt.Sprint(i), Value: i}}}
		docs = append(docs, bsontest.Marshal(t, append(random.Document(2), keyed)))
	}
	tracker := newTracker()
	// AllocsPerRun's first run, which it does not count, teaches the shapes.
	require.Zero(t, testing.AllocsPerRun(3, func() {
		for _, doc := range docs {
			tracker.Observe(doc)
			tracker.Value()
		}
	}))
}

func FuzzObserve(f *testing.F) {
	random := bsontest.NewRandom(2)
	for range 30 {
		f.Add([]byte(bsontest.Marshal(f, random.Document(2))))
	}
	f.Fuzz(func(t *testing.T, doc []byte) {
		set := schema.NewSet()
		tracker := set.Collection(named("c"))
		tracker.Observe(doc)
		if body, err := extjson.AppendDocument(nil, doc, extjson.Plain); err == nil {
			schematest.RequireFits(t, tracker.Value(), body)
		}
		require.Equal(t, tracker.Value(), restored(t, set).Collection(named("c")).Value())
	})
}

func BenchmarkObserve(b *testing.B) {
	tracker, doc := newTracker(), bsontest.Order(b)
	b.SetBytes(int64(len(doc)))
	b.ReportAllocs()
	for b.Loop() {
		tracker.Observe(doc)
		tracker.Value()
	}
}
