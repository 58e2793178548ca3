package schema_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/schema"
)

func TestMapFields(t *testing.T) {
	const doc = `{"a":{"x":{"n":1}},"list":[{"b":{"k":true}}],"text":"x"}`
	for want, paths := range map[string][]string{
		"{a:<{n:INT32?}?>? list:[{b:<BOOLEAN?>?}?]? text:STRING?}": {"a", "list.b", "text", "absent"},
		"{a:<<INT32?>?>? list:[<{k:BOOLEAN?}?>?]? text:STRING?}":   {"a", "a.*", "list"},
	} {
		maps, err := schema.CompileMaps(paths)
		require.NoError(t, err)
		fresh, known := newTracker(), newTracker()
		fresh.Declare(schema.Declaration{Maps: maps})
		require.Equal(t, want, observe(t, fresh, doc))

		observe(t, known, doc)
		known.Declare(schema.Declaration{Maps: maps})
		require.Equal(t, want, observe(t, known))
	}
}

func TestASampleTellsDataFromNames(t *testing.T) {
	for name, c := range map[string]struct {
		documents int
		value     func(i int) string
		isMap     bool
	}{
		"ids":                    {1, func(int) string { return `{"65f1c0de8a3b4c5d6e7f8091":1}` }, true},
		"days and addresses":     {1, func(int) string { return `{"2024-03-13":1,"a@example.com":1}` }, true},
		"names that never recur": {30, func(i int) string { return fmt.Sprintf(`{"user%d":1}`, i) }, true},
		"one wide document":      {1, func(int) string { return keyed(40, `1`) }, false},
		"rare optional fields":   {200, func(i int) string { return fmt.Sprintf(`{"k%d":1}`, i%40) }, false},
		"one field as a rule":    {30, func(i int) string { return fmt.Sprintf(`{"kind":1,"k%d":1}`, i) }, false},
		"a number among names":   {1, func(int) string { return `{"404":1,"face":1}` }, false},
	} {
		var docs []bson.Raw
		for i := range c.documents {
			docs = append(docs, bsontest.Parse(t, `{"list":[{"by":`+c.value(i)+`}]}`))
		}
		tracker := newTracker()
		tracker.Sample(cdc.Time{T: 1}, slices.Values(docs))
		requireFits(t, tracker, docs...)
		require.Equal(t, c.isMap, observe(t, tracker) == "{list:[{by:<INT32?>?}?]?}", name)
	}
}

func TestTheIDIsOptionalOnlyOnceItHasBeenNull(t *testing.T) {
	tracker := newTracker()
	require.Equal(t, "{_id:(INT32|STRING) a:{_id:INT32?}?}", observe(t, tracker, `{"_id":1,"a":{"_id":1}}`, `{"_id":"x"}`))
	require.Equal(t, "{_id:(INT32|STRING)? a:{_id:INT32?}?}", observe(t, tracker, `{"_id":null}`))
}

func TestAnAllowListPrunesAStoredSchemaButForItsShardKey(t *testing.T) {
	set := schema.NewSet()
	set.Collection(named("c")).Declare(schema.Declaration{ShardKey: []string{"owner.region"}})
	observe(t, set.Collection(named("c")), `{"_id":1,"owner":{"region":"x","ssn":1},"cards":["4111",{"kind":"x","pan":1}],"by":{"k":{"n":1,"pin":1}},"ssn":1}`)
	allowed, err := exclude.CompileAllowed([]string{"cards.kind", "by.*.n"})
	require.NoError(t, err)

	again := restored(t, set)
	before := again.Collection(named("c")).Current()
	again.Exclude(func(cdc.Namespace) *exclude.Paths { return allowed })
	require.Equal(t, "{_id:INT32 by:{k:{n:INT32?}?}? cards:[{kind:STRING?}?]? owner:{region:STRING?}?}", observe(t, again.Collection(named("c"))))
	require.NotEqual(t, before.Lineage, again.Collection(named("c")).Current().Lineage)
}

// A restart prunes again, which must not narrow a schema of documents that were filtered already.
func TestPruningLeavesWhatAnAllowListKeeps(t *testing.T) {
	random := bsontest.NewRandom(3, "a", "b", "0")
	maps, err := schema.CompileMaps([]string{"a", "b.b"})
	require.NoError(t, err)
	for range 300 {
		allowed, err := exclude.CompileAllowed([]string{random.Key() + "." + random.Key(), random.Key() + ".*." + random.Key()})
		require.NoError(t, err)
		set := schema.NewSet()
		tracker := set.Collection(named("c"))
		tracker.Declare(schema.Declaration{Excluded: allowed, Maps: maps})
		for range 5 {
			doc, err := allowed.Document(bsontest.Marshal(t, random.Document(4)))
			require.NoError(t, err)
			tracker.Observe(doc)
		}
		again := restored(t, set)
		again.Exclude(func(cdc.Namespace) *exclude.Paths { return allowed })
		require.Equal(t, observe(t, tracker), observe(t, again.Collection(named("c"))))
	}
}
