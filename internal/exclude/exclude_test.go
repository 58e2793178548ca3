package exclude_test

import (
	"bytes"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

func compile(t testing.TB, paths ...string) *exclude.Paths {
	t.Helper()
	compiled, err := exclude.Compile(paths)
	require.NoError(t, err)
	return compiled
}

type example struct{ name, path, given, want string }

func run(t *testing.T, filter func(*exclude.Paths, bson.Raw) (bson.Raw, error), examples []example) {
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) {
			given := bsontest.Parse(t, e.given)
			got, err := filter(compile(t, e.path), given)
			require.NoError(t, err)
			require.Equal(t, bsontest.Parse(t, e.want), got, got.String())
			require.Equal(t, bsontest.Parse(t, e.given), given, "the input was changed")
		})
	}
}

func TestDocument(t *testing.T) {
	run(t, (*exclude.Paths).Document, []example{
		{"a field", "ssn", `{"a":1,"ssn":2,"ssn2":3,"b":{"ssn":4}}`, `{"a":1,"ssn2":3,"b":{"ssn":4}}`},
		{"a key stored twice", "ssn", `{"ssn":1,"a":1,"ssn":2}`, `{"a":1}`},
		{"a nested field", "a.b", `{"a":{"b":{"c":1},"d":2}}`, `{"a":{"d":2}}`},
		{"a scalar on the way", "a.b", `{"a":1}`, `{"a":1}`},
		{"through arrays", "a.b", `{"a":[{"b":1,"c":2},3,[[{"b":4}]]]}`, `{"a":[{"c":2},3,[[{}]]]}`},
		{"through a numeric name", "a.b", `{"a":{"0":{"b":1},"x":{"b":2}}}`, `{"a":{"0":{},"x":{"b":2}}}`},
		{"not through a numeric name at the top", "b", `{"0":{"b":1}}`, `{"0":{"b":1}}`},
		{"a name with dots", "a.b.c", `{"a.b.c":1,"a.b":{"c":2},"a":{"b.c":3,"b.d":4}}`, `{"a.b":{},"a":{"b.d":4}}`},
		{"below one index", "a.1.b", `{"a":[{"b":1},{"b":2},{"b":3}]}`, `{"a":[{"b":1},{},{"b":3}]}`},
		{"an element keeps its place", "a.0", `{"a":["x","y"]}`, `{"a":[null,"y"]}`},
		{"a numeric name", "a.2024", `{"a":{"2024":1,"2025":2}}`, `{"a":{"2025":2}}`},
		{"any name", "a.*.b", `{"a":{"x":{"b":1,"c":2},"b":3,"y":{"z":{"b":4}}}}`, `{"a":{"x":{"c":2},"b":3,"y":{"z":{"b":4}}}}`},
		{"any index", "a.*.b", `{"a":[{"b":1,"c":2}]}`, `{"a":[{"c":2}]}`},
		{"any name with dots", "a.*.b", `{"a":{"x@example.com":{"b":1}}}`, `{"a":{"x@example.com":{}}}`},
		{"all below", "a.*", `{"a":{"x":1},"b":{"x":1},"a":[1,2]}`, `{"a":{},"b":{"x":1},"a":[null,null]}`},
		{"an escaped star", `a.\*`, `{"a":{"*":1,"x":2}}`, `{"a":{"x":2}}`},
		{"escaped marks", `\$net\, \[usd\]\ `, `{"$net, [usd] ":1}`, `{}`},
		{"ordinary odd names", `first name.a\b.$id`, `{"first name":{"a\\b":{"$id":1}}}`, `{"first name":{"a\\b":{}}}`},
	})
}

func TestUpdateDescription(t *testing.T) {
	run(t, (*exclude.Paths).UpdateDescription, []example{
		{
			"set at or below the path", "a.b",
			`{"updatedFields":{"a.b":1,"a.b.c":2,"a.3.b":3,"a.0.1.b.2":4,"a.bc":5,"a.x.b":6}}`, `{"updatedFields":{"a.bc":5,"a.x.b":6}}`,
		},
		{"set through a parent", "a.b", `{"updatedFields":{"a":[{"b":1,"c":2}]}}`, `{"updatedFields":{"a":[{"c":2}]}}`},
		{"pushed", "a.b", `{"updatedFields":{"a.2":{"b":1,"c":2}}}`, `{"updatedFields":{"a.2":{"c":2}}}`},
		{"below one index", "a.0.b", `{"updatedFields":{"a.0.b":1,"a.1.b":2}}`, `{"updatedFields":{"a.1.b":2}}`},
		{"an element keeps its place", "a.1", `{"updatedFields":{"a.1":"x","a.1.2":"y","a.2":"z"}}`, `{"updatedFields":{"a.1":null,"a.2":"z"}}`},
		{"an element of an excluded array", "a", `{"updatedFields":{"a.1":"x"}}`, `{"updatedFields":{}}`},
		{
			"a number that is known to be a name", "a.1",
			`{"updatedFields":{"a.1":"x"},"disambiguatedPaths":{"a.1":["a","1"]}}`, `{"updatedFields":{},"disambiguatedPaths":{}}`,
		},
		{
			"a number that is known to be an index", "a.b.1",
			`{"updatedFields":{"a.b.1":"x"},"disambiguatedPaths":{"a.b.1":["a.b",1]}}`, `{"updatedFields":{"a.b.1":null},"disambiguatedPaths":{"a.b.1":["a.b",1]}}`,
		},
		{"removed", "a.b", `{"removedFields":["a.0.b","a","a.b.c","c"]}`, `{"removedFields":["a","c"]}`},
		{
			"truncated", "a.b",
			`{"truncatedArrays":[{"field":"a.0.b","newSize":1},{"field":"a","newSize":2}]}`, `{"truncatedArrays":[{"field":"a","newSize":2}]}`,
		},
		{
			"any one name", "a.*.b",
			`{"updatedFields":{"a.x.b":1,"a.0":{"b":2},"a.x.y.b":3,"a.p.q.b":4},"disambiguatedPaths":{"a.p.q.b":["a","p.q","b"]}}`,
			`{"updatedFields":{"a.0":{},"a.x.y.b":3},"disambiguatedPaths":{}}`,
		},
		{"what may be one name, where the server does not say", "a.*.b", `{"updatedFields":{"a.p.q.b":4,"a.p.c":5}}`, `{"updatedFields":{"a.p.c":5}}`},
		{"an unknown part", "a", `{"removedFields":[],"later":{"a":1}}`, `{"removedFields":[]}`},
	})
}

func TestADocumentWithNothingToExcludeIsNotCopied(t *testing.T) {
	doc := bsontest.Order(t)
	for _, paths := range []*exclude.Paths{compile(t), compile(t, "ssn", "items.cost", "customer.address.door")} {
		var got bson.Raw
		require.Zero(t, testing.AllocsPerRun(5, func() { got, _ = paths.Document(doc) }))
		require.Same(t, &doc[0], &got[0])
	}
}

func TestCompileRefusesEmptyNames(t *testing.T) {
	for _, path := range []string{"", ".", "a.", ".a", "a..b"} {
		_, err := exclude.Compile([]string{"fine", path})
		require.ErrorContains(t, err, `"`+path+`" has an empty field name`)
	}
}

func TestCompileRefusesSlipsAndSaysWhatToWrite(t *testing.T) {
	for path, want := range map[string]string{
		"cards[].pan": "cards.pan", "cards[0].pan": "cards.0.pan", "cards[*].pan": "cards.pan", "cards.[].pan": "cards.pan",
		"cards.$.pan": "without $", "cards.$[].pan": "without $", "cards.$[x].pan": "without $", "$ssn": "without $", "$.ssn": "without $", "$id": "without $",
		"ssn, pin": "an entry of its own", "ssn,pin": "an entry of its own", "ssn;pin": "an entry of its own", "ssn|pin": "an entry of its own",
		" ssn": "space", "ssn ": "space", "cards. pan": "space", "ssn\u00a0": "space", "ssn\npin": "invisible", "\ufeffssn": "invisible", "s\u200bsn": "invisible",
		"pass*": "whole name", "a.**.b": "whole name", `"ssn"`: "quot", "“ssn”": "quot", "/cards/pan": "dots", `a\.b`: "dots",
	} {
		_, err := exclude.Compile([]string{"fine", path})
		require.ErrorContains(t, err, want, path)
		require.ErrorContains(t, err, strconv.Quote(path))
	}
}

func TestUnion(t *testing.T) {
	a, b := compile(t, "a"), compile(t, "b.*.c")
	got, err := a.Union(b).Document(bsontest.Parse(t, `{"a":1,"b":{"x":{"c":2}},"c":3}`))
	require.NoError(t, err)
	require.Equal(t, bsontest.Parse(t, `{"b":{"x":{}},"c":3}`), got)
	require.Same(t, a, a.Union(nil))
	require.Same(t, a, compile(t).Union(a))
}

func TestAWildcardOverlapsEveryKeyThatItCouldCover(t *testing.T) {
	for key, want := range map[string]bool{"a": true, "a.x": true, "a.x.b": true, "a.x.b.c": true, "a.x.c": false, "b": false} {
		_, ok := compile(t, "a.*.b").Overlap(key)
		require.Equal(t, want, ok, key)
	}
}

func TestOverlap(t *testing.T) {
	paths := compile(t, "a.b.c", "x", "x.y")
	for key, want := range map[string]string{"a": "a.b.c", "a.b.c": "a.b.c", "a.b.c.d": "a.b.c", "x.y": "x", "a.c": "", "ab": "", "_id": ""} {
		path, ok := paths.Overlap(key)
		require.Equal(t, want, path, key)
		require.Equal(t, want != "", ok, key)
	}
	_, ok := compile(t).Overlap("_id")
	require.False(t, ok)
}

func TestNestingPastTheLimitIsRefused(t *testing.T) {
	deep := bytes.ReplaceAll(bsontest.Nested(5000), []byte("\x03a\x00"), []byte("\x030\x00"))
	_, err := compile(t, "0.secret").Document(deep)
	require.ErrorIs(t, err, extjson.ErrTooDeep)
}

func FuzzFilters(f *testing.F) {
	f.Add([]byte(bsontest.Parse(f, `{"a":[{"b":1,"c":"x"},[2]],"a.b":true}`)))
	f.Add([]byte(bsontest.Parse(f, `{"updatedFields":{"a.1":{"b":1}},"removedFields":["a.b","c"],
		"truncatedArrays":[{"field":"a.b","newSize":1}],"disambiguatedPaths":{"a.1":["a",1]}}`)))
	paths := compile(f, "a.b", "a.1", "c.*.b").Union(allow(f, "a", "c.*.d"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, filter := range []func(bson.Raw) (bson.Raw, error){paths.Document, paths.UpdateDescription} {
			if once, err := filter(data); err == nil {
				twice, err := filter(once)
				require.NoError(t, err)
				require.Equal(t, once, twice)
			}
		}
	})
}

func BenchmarkDocument(b *testing.B) {
	doc := bsontest.Order(b)
	for name, paths := range map[string]*exclude.Paths{
		"absent":   compile(b, "password"),
		"nested":   compile(b, "customer.email", "items.price"),
		"wildcard": compile(b, "*.email", "items.*.price"),
		"allowed":  allow(b, "status", "customer.address.city", "items.sku"),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			var buffer []byte
			for b.Loop() {
				buffer = buffer[:0]
				_, _ = paths.DocumentIn(&buffer, doc)
			}
		})
	}
}
