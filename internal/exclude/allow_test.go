package exclude_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/internal/exclude"
)

func allow(t testing.TB, paths ...string) *exclude.Paths {
	t.Helper()
	compiled, err := exclude.CompileAllowed(paths)
	require.NoError(t, err)
	return compiled
}

func TestAnAllowList(t *testing.T) {
	const doc = `{"_id":{"x":1},"a":{"b":1,"c":2,"7":{"b":3}},"list":[{"b":1,"c":2},"text",[{"b":3}]],"text":"x","own.er":1,"*":2}`
	for want, paths := range map[string]*exclude.Paths{
		`{"_id":{"x":1}}`:             allow(t),
		doc:                           allow(t, "*"),
		`{"_id":{"x":1},"a":{"b":1}}`: allow(t, "a.b", "_id.y"),
		`{"_id":{"x":1},"text":null}`: allow(t, "text.b"),
		`{"_id":{"x":1},"list":[{"b":1},null,[{"b":3}]]}`:     allow(t, "list.b"),
		`{"_id":{"x":1},"a":{"b":null,"c":null,"7":{"b":3}}}`: allow(t, "a.*.b"),
		`{"_id":{"x":1},"a":{"c":2},"own.er":1,"*":2}`:        allow(t).Keeping([]string{"a.c", "own.er", "*"}),
		`{"_id":{"x":1},"a":{"b":1,"c":2}}`:                   allow(t, "a").Union(compile(t, "a.7")),
		`{"_id":{"x":1},"a":{"c":2}}`:                         allow(t, "a", "text").Union(allow(t, "a.c", "list")),
	} {
		got, err := paths.Document(bsontest.Parse(t, doc))
		require.NoError(t, err)
		require.Equal(t, bsontest.Parse(t, want), got, got.String())
	}
}

func TestFilteringIntoABufferAllocatesNothing(t *testing.T) {
	doc, paths := bsontest.Order(t), allow(t, "items.sku", "customer").Union(compile(t, "customer.address"))
	var buffer []byte
	var got bson.Raw
	require.Zero(t, testing.AllocsPerRun(5, func() {
		buffer = buffer[:0]
		got, _ = paths.DocumentIn(&buffer, doc)
	}))
	require.Less(t, len(got), len(doc))
	require.NoError(t, got.Validate())
}

// standing is how an allow-list sees a place.
type standing int

const (
	outside standing = iota
	onTheWay
	covered
)

// stand is the rule of an allow-list, written the slow way.
func stand(path []string, at place) (best standing) {
	switch {
	case len(path) == 0:
		return covered
	case len(at) == 0:
		return onTheWay
	}
	if _, isIndex := at[0].(int); isIndex {
		best = stand(path, at[1:])
	}
	parts := strings.Split(fmt.Sprint(at[0]), ".")
	for n := 1; n <= len(parts); n++ {
		rest := at[1:]
		if n < len(parts) {
			rest = append(place{strings.Join(parts[n:], ".")}, rest...)
		}
		if path[0] == "*" || n == 1 && path[0] == parts[0] {
			best = max(best, stand(path[1:], rest))
		}
	}
	return best
}

// allowModel applies stand to decoded values.
type allowModel []string

func (m allowModel) at(at place) (best standing) {
	for _, path := range m {
		best = max(best, stand(strings.Split(path, "."), at))
	}
	return best
}

// filter returns what is kept of v, and notes each value that is in v by its place.
func (m allowModel) filter(v any, at place, each func(at place, before, after any)) (after any) {
	switch v := v.(type) {
	case bson.D:
		out := bson.D{}
		for _, e := range v {
			below := append(slices.Clip(at), e.Key)
			if kept := m.filter(e.Value, below, each); m.at(below) != outside {
				out = append(out, bson.E{Key: e.Key, Value: kept})
			}
		}
		after = out
	case bson.A:
		out := make(bson.A, len(v))
		for i, element := range v {
			out[i] = m.filter(element, append(slices.Clip(at), i), each)
		}
		after = out
	default:
		if m.at(at) == covered {
			after = v
		}
	}
	if len(at) > 0 {
		each(at, v, after)
	}
	return after
}

func TestAnAllowListKeepsNothingElseInDocumentsOrUpdates(t *testing.T) {
	random := bsontest.NewRandom(2, "a", "b", "0", "1", "a.b")
	name := func() string {
		if random.IntN(5) == 0 {
			return "*"
		}
		return random.Key()
	}
	met := map[standing]int{}
	for range 3000 {
		var m allowModel
		for range 1 + random.IntN(3) {
			m = append(m, strings.Join([]string{name(), name(), name()}[random.IntN(3):], "."))
		}
		paths, doc := allow(t, m...), random.Document(4)

		want := m.filter(doc, nil, func(at place, before, after any) {
			met[m.at(at)]++
			// The server lists a path in which a name holds a dot or is a number.
			listed := bson.D{}
			if slices.ContainsFunc(at, func(name any) bool { return name == "0" || name == "1" || name == "a.b" }) {
				listed = bson.D{{Key: at.String(), Value: at}}
			}
			update := bson.D{
				{Key: "updatedFields", Value: bson.D{{Key: at.String(), Value: before}}},
				{Key: "removedFields", Value: bson.A{at.String()}},
				{Key: "disambiguatedPaths", Value: listed},
			}
			updates := []bson.D{update}
			if len(listed) == 0 {
				updates = append(updates, update[:2]) // as before MongoDB 6.1
			}
			for _, update := range updates {
				desc, err := paths.UpdateDescription(bsontest.Marshal(t, update))
				require.NoError(t, err)
				if m.at(at) == outside {
					require.NotContains(t, desc.String(), `"`+at.String()+`"`, m)
					continue
				}
				require.Equal(t, bsontest.Marshal(t, bson.D{{Key: "v", Value: after}}).Lookup("v"), desc.Lookup("updatedFields", at.String()), "%v: %s", m, desc)
				require.Equal(t, at.String(), desc.Lookup("removedFields", "0").StringValue())
			}
		})
		got, err := paths.Document(bsontest.Marshal(t, doc))
		require.NoError(t, err)
		require.Equal(t, bsontest.Marshal(t, want.(bson.D)), got, "%v: %v", m, doc)
	}
	require.Greater(t, min(met[outside], met[onTheWay], met[covered]), 1000)
}
