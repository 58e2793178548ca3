package exclude_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/bsontest"
)

// covers is the package's rule, written the slow way.
func covers(path, location []string, top bool) bool {
	if len(path) == 0 || len(location) == 0 {
		return len(path) == 0
	}
	_, notNumber := strconv.Atoi(location[0])
	return path[0] == location[0] && covers(path[1:], location[1:], false) ||
		!top && notNumber == nil && covers(path, location[1:], false)
}

// model applies covers to decoded values.
type model []string

func (m model) excludes(location string) bool {
	return slices.ContainsFunc(m, func(path string) bool {
		return covers(strings.Split(path, "."), strings.Split(location, "."), true)
	})
}

// filter returns v without what is excluded, and notes each value that is in v by its location.
func (m model) filter(v any, prefix string, each func(location string, before, after any)) any {
	visit := func(key string, before any) (after any, kept bool) {
		after = m.filter(before, prefix+key+".", each)
		each(prefix+key, before, after)
		return after, !m.excludes(prefix + key)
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
			if after, kept := visit(strconv.Itoa(i), element); kept {
				out[i] = after
			}
		}
		return out
	}
	return v
}

func TestDocumentsAndUpdatesFollowOneRule(t *testing.T) {
	random := bsontest.NewRandom(1, "a", "b", "0", "1", "a.b")
	excluded := 0
	for range 3000 {
		var m model
		for range 1 + random.IntN(3) {
			m = append(m, strings.Join([]string{random.Key(), random.Key(), random.Key()}[random.IntN(3):], "."))
		}
		paths, doc := compile(t, m...), random.Document(4)

		want := m.filter(doc, "", func(location string, before, after any) {
			set := bson.D{{Key: "updatedFields", Value: bson.D{{Key: location, Value: before}}}}
			desc, err := paths.UpdateDescription(bsontest.Marshal(t, set))
			require.NoError(t, err)
			got := desc.Lookup("updatedFields", location)
			if m.excludes(location) {
				excluded++
				require.Empty(t, got.Value, "%v: %s", m, desc)
			} else {
				require.Equal(t, bsontest.Marshal(t, bson.D{{Key: "v", Value: after}}).Lookup("v"), got, "%v: %s", m, desc)
			}
		})
		got, err := paths.Document(bsontest.Marshal(t, doc))
		require.NoError(t, err)
		require.Equal(t, bsontest.Marshal(t, want.(bson.D)), got, "%v: %v", m, doc)
	}
	require.Greater(t, excluded, 1000)
}
