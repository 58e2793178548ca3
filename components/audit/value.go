package audit

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// The zero bson.RawValue stands for a field that is absent.

func documentValue(doc bson.Raw) bson.RawValue {
	return bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: doc}
}

func isContainer(v bson.RawValue) bool {
	return v.Type == bson.TypeEmbeddedDocument || v.Type == bson.TypeArray
}

// elements lists a valid document or array. Any other value has none.
func elements(v bson.RawValue) []bson.RawElement {
	if !isContainer(v) {
		return nil
	}
	all, _ := bson.Raw(v.Value).Elements()
	return all
}

// subdocument is nil unless doc has a document under the name.
func subdocument(doc bson.Raw, name string) bson.Raw {
	sub, _ := doc.Lookup(name).DocumentOK()
	return sub
}

// descend is the value at a path below v.
func descend(v bson.RawValue, path []string) bson.RawValue {
	if len(path) == 0 {
		return v
	}
	if !isContainer(v) {
		return bson.RawValue{}
	}
	return bson.Raw(v.Value).Lookup(path...)
}

// same compares types and values, but not the order of a document's fields.
func same(a, b bson.RawValue) bool {
	if a.Equal(b) {
		return true
	}
	if a.Type != b.Type || !isContainer(a) {
		return false
	}
	byName := func(x, y bson.RawElement) int { return strings.Compare(x.Key(), y.Key()) }
	as, bs := elements(a), elements(b)
	slices.SortStableFunc(as, byName)
	slices.SortStableFunc(bs, byName)
	return slices.EqualFunc(as, bs, func(x, y bson.RawElement) bool { return byName(x, y) == 0 && same(x.Value(), y.Value()) })
}

// deeperThan reports whether v has more than the given levels of nesting.
func deeperThan(v bson.RawValue, levels int) bool {
	if _, scope, ok := v.CodeWithScopeOK(); ok {
		v = documentValue(scope)
	}
	// A level takes a length, a terminator, and the type and name of what it holds.
	const leastLevelBytes = 7
	if !isContainer(v) || len(v.Value) <= levels*leastLevelBytes {
		return false
	}
	for _, inner := range cdc.Fields(v.Value) {
		if deeperThan(inner, levels-1) {
			return true
		}
	}
	return levels <= 0
}
