package messages_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/schematest"
)

const plain = `{json_marshal_mode: plain}`

// requireAllFit checks each body, which must be plain JSON, against its own message's schema.
func requireAllFit(t *testing.T, messages harness.Messages) {
	t.Helper()
	for _, m := range messages {
		schematest.RequireFits(t, m.Schema, []byte(m.Body))
	}
}

// history returns the schemas that the messages went through.
func history(t *testing.T, messages harness.Messages) []string {
	t.Helper()
	var notations []string
	for _, m := range slices.CompactFunc(slices.Clone(messages), func(a, b harness.Message) bool { return reflect.DeepEqual(a.Schema, b.Schema) }) {
		notations = append(notations, schematest.Notation(t, m.Schema))
	}
	return notations
}

func TestInferredSchemasWidenByTheWrittenRules(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ values, want []string }{
		"a price": {
			[]string{`10`, `10.1`, `{"$numberLong":"9007199254740993"}`, `{"$numberDecimal":"10.10"}`, `"n/a"`},
			[]string{"INT32", "FLOAT64", "(INT64|FLOAT64)", "(INT64|FLOAT64|STRING)"},
		},
		"arrays": {
			[]string{`[]`, `[{"a":1},{"b":2}]`, `[{"a":null},{"a":1}]`, `[]`, `[[1],[2]]`, `[1,"s"]`},
			[]string{"[NULL?]", "[{a:INT32? b:INT32?}?]", "[({a:INT32? b:INT32?}|[INT32?])?]", "[(INT32|STRING|{a:INT32? b:INT32?}|[INT32?])?]"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			p := pipeline(db, plain)
			p.Start()
			for _, value := range c.values {
				next(p, func() { db.Insert("c", `{"x":`+value+`}`) })
			}

			got := p.Sink.WaitCount(len(c.values))
			requireAllFit(t, got)
			var want []string
			for _, x := range c.want {
				want = append(want, "{_id:STRING x:"+x+"?}")
			}
			require.Equal(t, want, history(t, got))
		})
	}
}

func TestNullsFieldOrderAndDeletesCauseNoChurn(t *testing.T) {
	db := newDatabase(t)
	const nulls = 10_000
	db.Fill("c", nulls, func(i int) any {
		return bson.D{{Key: "_id", Value: i}, {Key: "n", Value: i}, {Key: "ended", Value: nil}}
	})
	p := pipeline(db, `{stream_snapshot: true}`)
	p.Start()
	p.Sink.WaitCount(nulls)
	db.Insert("c", `{"_id":-1,"n":1,"ended":{"$date":"2024-01-01T00:00:00Z"}}`, `{"_id":-2,"ended":null,"n":1}`, `{"_id":-3}`)
	db.Delete("c", `{"_id":-1}`)

	require.Equal(t, []string{"{_id:INT32 ended:NULL? n:INT32?}", "{_id:INT32 ended:TIMESTAMP? n:INT32?}"}, history(t, p.Sink.WaitCount(nulls+4)))
}

func TestASubDocumentKeyedByUserIDsKeepsTheSchemaSmall(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, plain)
	p.Start()
	db.Fill("c", 300, func(i int) any { return fmt.Sprintf(`{"seen":{"u%d":{"n":1},"v%[1]d":{"n":2}}}`, i) })

	got := p.Sink.WaitCount(300)
	requireAllFit(t, got)
	require.Equal(t, []string{"{_id:STRING seen:<{n:INT32?}?>?}"}, history(t, got[64:]))
}

func TestAValidatorComesFirst(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id":1,"total":1,"kind":"a","lines":[{"sku":"x"}]}`, `{"_id":2,"total":"stored before","kind":"a","lines":[]}`)
	db.Run(`{"collMod":"c","validationAction":"warn","validator":{"$and":[{"total":{"$ne":0}},{"$jsonSchema":{
		"required":["total","kind","lines"],
		"properties":{
			"total":{"bsonType":["int","long"]}, "kind":{"enum":["a","b"]}, "gift":{"type":["boolean","null"]},
			"lines":{"bsonType":"array","items":{"bsonType":"object","required":["sku"],"properties":{"sku":{"type":"string"}}}}}}}]}}`)
	p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: plain}`)
	p.Start()
	p.Sink.WaitCount(2)
	db.Insert("c", `{"_id":3,"total":1,"lines":[{"unnamed":1.5}]}`)

	got := p.Sink.WaitCount(3)
	requireAllFit(t, got)
	require.Equal(t, []string{
		"{_id:INT32 gift:BOOLEAN? kind:STRING lines:[{sku:STRING}] total:(INT64|STRING)}",
		"{_id:INT32 gift:BOOLEAN? kind:STRING? lines:[{sku:STRING? unnamed:FLOAT64?}] total:(INT64|STRING)}",
	}, history(t, got))
}

func TestACollModIsPickedUp(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, ``)
	p.Start()
	insert := func() string {
		return schematest.Notation(t, next(p, func() { db.Insert("c", `{"n":1}`) }).Schema)
	}
	const before, after = "{_id:STRING n:INT32?}", "{_id:STRING due:TIMESTAMP? n:INT64?}"
	require.Equal(t, before, insert())

	db.Run(`{"collMod":"c","validator":{"$jsonSchema":{"required":["n"],"properties":{"n":{"bsonType":["int","long"]},"due":{"bsonType":"date"}}}}}`)
	if !db.Server.AtLeast(6, 0) {
		require.Equal(t, before, insert(), "this server's stream does not report a collMod")
		p.Stop()
		p.Start()
	}
	require.Equal(t, after, insert())
}

func TestARestartDoesNotNarrowTheSchema(t *testing.T) {
	db := newDatabase(t)
	db.Run(`{"collMod":"c","validationAction":"warn","validator":{"$jsonSchema":{"required":["n"],"properties":{"n":{"bsonType":"int"}}}}}`)
	p := pipeline(db, ``)
	p.Start()
	db.Insert("c", `{"_id":1,"n":1.5,"rare":{"a":[true]}}`, `{"_id":2}`)
	wide := p.Sink.WaitCount(2)[1].Schema
	p.WaitCaughtUp()
	p.Stop()

	p.Start()
	require.Equal(t, wide, next(p, func() { db.Insert("c", `{"_id":3,"n":1}`) }).Schema)
	require.Equal(t, "{_id:INT32 n:FLOAT64? rare:{a:[BOOLEAN?]?}?}", schematest.Notation(t, wide))
}

func TestTheSchemaIsAbsentWhileUnknown(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", key)
	p := pipeline(db, ``)
	p.Start()
	require.Nil(t, next(p, func() { db.Delete("c", key) }).Schema)
}

func TestAMappingThatEditsTheSchemaHarmsNoOtherMessage(t *testing.T) {
	t.Parallel()
	const edit = `root.s = @schema
root.s.name = "edited"
root.s.children.0.type = "BOOLEAN"
root.s.children.1 = deleted()
meta schema = if this._id % 2 == 0 { root.s }`
	for _, processor := range []string{"mapping", "mutation"} {
		t.Run(processor, func(t *testing.T) {
			db := newDatabase(t)
			db.Fill("c", 100, func(i int) any { return bson.M{"_id": i, "n": "x"} })
			p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: plain, read_batch_size: 10}`)
			p.Overrides = fmt.Sprintf(`pipeline: {threads: 4, processors: [{%s: %q}]}`, processor, edit)
			p.Start()

			counts := map[string]int{}
			for _, m := range p.Sink.WaitCount(100) {
				counts[fmt.Sprint(m.Schema.(map[string]any)["name"], " ", schematest.Notation(t, m.Schema))]++
			}
			require.Equal(t, map[string]int{"edited {_id:BOOLEAN}": 50, "c {_id:INT32 n:STRING?}": 50}, counts)
		})
	}
}
