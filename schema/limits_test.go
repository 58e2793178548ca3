package schema_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/schema"
)

// keyed returns an object of n keys with the same value.
func keyed(n int, value string) string {
	members := make([]string, n)
	for i := range members {
		members[i] = fmt.Sprintf(`"k%d":%s`, i, value)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestASubDocumentKeyedByDataBecomesAMap(t *testing.T) {
	tracker := newTracker()
	require.Contains(t, observe(t, tracker, `{"by":`+keyed(128, `{"n":1}`)+`}`), "k127:{n:INT32?}?")
	require.Equal(t, "{by:<{n:INT32? s:STRING?}?>?}", observe(t, tracker, `{"by":{"one more":{"s":"x"}}}`))
	require.Equal(t, "{by:<{n:FLOAT64? s:STRING?}?>?}", observe(t, tracker, `{"by":{"another":{"n":1.5}}}`))
}

func TestAWholeDocumentKeyedByDataBecomesAMap(t *testing.T) {
	tracker := newTracker()
	require.Contains(t, observe(t, tracker, keyed(1000, `1`)), "k999:INT32?")
	require.Equal(t, "<(INT32|STRING)?>", observe(t, tracker, `{"_id":"x"}`))
}

func TestALongNameIsTakenForData(t *testing.T) {
	require.Equal(t, "{by:<INT32?>?}", observe(t, newTracker(), `{"by":{"`+strings.Repeat("k", 256)+`":1}}`))
}

func TestDeclaredFieldsDoNotCountAsKeys(t *testing.T) {
	set := schema.NewSet()
	declare(t, set.Collection(named("c")), `{"properties":{"wide":{"properties":`+keyed(200, `{"bsonType":"int"}`)+`}}}`)
	again := restored(t, set).Collection(named("c"))
	require.Contains(t, observe(t, again, `{"wide":{"extra":1}}`), "extra:INT32? k0:INT32?")
}

func TestNestedDataKeysSpareTheOrdinaryFields(t *testing.T) {
	doc := `{"address":{"city":"x","zip":1},"grid":` + keyed(100, keyed(100, `1`)) + `}`
	notation := observe(t, newTracker(), doc)
	require.Contains(t, notation, "address:{city:STRING? zip:INT32?}?")
	require.LessOrEqual(t, strings.Count(notation, "?"), 2000)
}

func TestDepthPastTheLimitIsNotDescribed(t *testing.T) {
	tracker := newTracker()
	doc := bsontest.Nested(180)
	tracker.Observe(doc)
	requireFits(t, tracker, doc)
	require.Equal(t, strings.Repeat("{a:", 32)+"<>"+strings.Repeat("?}", 32), observe(t, tracker))
}

func TestHostileDocumentsFitASchemaOfBoundedSize(t *testing.T) {
	bushy, forked := `1`, `1`
	for range 6 {
		bushy = keyed(4, bushy)
	}
	for range 11 {
		forked = `[{"a":` + forked + `},` + forked + `]`
	}
	random := bsontest.NewRandom(1)
	var scattered []bson.Raw
	for range 150 {
		scattered = append(scattered, bsontest.Marshal(t, bson.D{{Key: fmt.Sprint(random.IntN(40)), Value: random.Document(6)}, {Key: "x", Value: random.Document(6)}}))
	}

	for name, docs := range map[string][]bson.Raw{
		"few keys at many levels": {bsontest.Parse(t, bushy)},
		"unions within unions":    {bsontest.Parse(t, `{"x":`+forked+`}`)},
		"one huge object":         {bsontest.Parse(t, `{"x":`+keyed(5000, `[1]`)+`}`)},
		"wide and deep":           {bsontest.Parse(t, keyed(900, `{"a":{"b":[1]}}`))},
		"scattered keys":          scattered,
	} {
		t.Run(name, func(t *testing.T) {
			set := schema.NewSet()
			tracker := set.Collection(named("c"))
			for _, doc := range docs {
				tracker.Observe(doc)
			}
			requireFits(t, tracker, docs[:min(len(docs), 20)]...)
			require.LessOrEqual(t, strings.Count(observe(t, tracker), "?"), 2000)
			require.Equal(t, tracker.Value(), restored(t, set).Collection(named("c")).Value())
		})
	}
}
