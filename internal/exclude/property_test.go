package exclude_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
)

// place is a location: the names and indexes that lead to it.
type place []any

func (p place) String() string { return strings.Join(p.names(), ".") }

func (p place) names() (names []string) {
	for _, name := range p {
		names = append(names, fmt.Sprint(name))
	}
	return names
}

// covers is the package's rule, written the slow way.
func covers(path, names []string, top bool) bool {
	if len(path) == 0 || len(names) == 0 {
		return len(path) == 0
	}
	parts := strings.Split(names[0], ".")
	after := func(n int) []string {
		if n == len(parts) {
			return names[1:]
		}
		return append([]string{strings.Join(parts[n:], ".")}, names[1:]...)
	}
	for n := range parts {
		if path[0] == "*" && covers(path[1:], after(n+1), false) {
			return true
		}
	}
	_, notNumber := strconv.Atoi(parts[0])
	return path[0] == parts[0] && covers(path[1:], after(1), false) ||
		!top && notNumber == nil && covers(path, after(1), false)
}

// model applies covers to decoded values.
type model []string

func (m model) excludes(at place) bool {
	return slices.ContainsFunc(m, func(path string) bool { return covers(strings.Split(path, "."), at.names(), true) })
}

// filter returns v without what is excluded, and notes each value that is in v by its place.
func (m model) filter(v any, parent place, each func(at place, before, after any)) any {
	visit := func(key, before any) (after any, kept bool) {
		at := append(slices.Clip(parent), key)
		after = m.filter(before, at, each)
		each(at, before, after)
		return after, !m.excludes(at)
	}
	switch v := v.(type) {
	case bson.D:
		out := bson.D{}
		for _, e := range v {
			if after, kept := visit(e.Key, e.Value); kept {
				out = append(out, bson.E{Key: e.Key, Value: after})
			}
		}
		return out
	case bson.A:
		out := make(bson.A, len(v))
		for i, element := range v {
			if after, kept := visit(i, element); kept {
				out[i] = after
			}
		}
		return out
	}
	return v
}

func TestDocumentsAndUpdatesFollowOneRule(t *testing.T) {
	random := bsontest.NewRandom(1, "a", "b", "0", "1", "a.b")
	name := func() string {
		if random.IntN(5) == 0 {
			return "*"
		}
		return random.Key()
	}
	excluded := 0
	for range 3000 {
		var m model
		for range 1 + random.IntN(3) {
			m = append(m, strings.Join([]string{name(), name(), name()}[random.IntN(3):], "."))
		}
		paths, doc := compile(t, m...), random.Document(4)
		wild := strings.Contains(fmt.Sprint(m), "*")

		want := m.filter(doc, nil, func(at place, before, after any) {
			set := bson.D{{Key: "updatedFields", Value: bson.D{{Key: at.String(), Value: before}}}}
			listed := bson.D{}
			if strings.Count(at.String(), ".") >= len(at) {
				listed = bson.D{{Key: at.String(), Value: at}}
			}
			for _, update := range []bson.D{set, append(set, bson.E{Key: "disambiguatedPaths", Value: listed})} {
				desc, err := paths.UpdateDescription(bsontest.Marshal(t, update))
				require.NoError(t, err)
				got := desc.Lookup("updatedFields", at.String())
				switch {
				case m.excludes(at):
					excluded++
					require.Empty(t, got.Value, "%v: %s", m, desc)
				case wild && len(update) == 1: // a wildcard may remove more, where the server leaves dots ambiguous
				default:
					require.Equal(t, bsontest.Marshal(t, bson.D{{Key: "v", Value: after}}).Lookup("v"), got, "%v: %s", m, desc)
				}
			}
		})
		got, err := paths.Document(bsontest.Marshal(t, doc))
		require.NoError(t, err)
		require.Equal(t, bsontest.Marshal(t, want.(bson.D)), got, "%v: %v", m, doc)
	}
	require.Greater(t, excluded, 1000)
}
