package changestream

import (
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/source"
)

// Edit is one step of an update.
type Edit struct {
	Kind EditKind
	// Path is dotted, as the server reports it.
	Path string
	// Value is the new value, or the new length of a truncated array.
	Value bson.RawValue
}

// EditKind is the type of an operation in partial_update mode.
type EditKind string

// The kinds of edit.
const (
	Truncate EditKind = "truncatedArray"
	Unset    EditKind = "unset"
	Set      EditKind = "set"
)

// Edits lists an update description's edits in an order that applies: an array
// is truncated before its elements are set.
func Edits(description bson.Raw) []Edit {
	var edits []Edit
	for _, value := range source.Fields(description.Lookup("truncatedArrays").Value) {
		entry := bson.Raw(value.Value)
		edits = append(edits, Edit{Truncate, string(text(entry.Lookup("field"))), entry.Lookup("newSize")})
	}
	for _, value := range source.Fields(description.Lookup("removedFields").Value) {
		edits = append(edits, Edit{Unset, string(text(value)), bson.RawValue{Type: bson.TypeNull}})
	}
	for name, value := range source.Fields(description.Lookup("updatedFields").Value) {
		edits = append(edits, Edit{Set, string(name), value})
	}
	return edits
}

// overlaps reports whether one dotted path is the other or lies within it.
func overlaps(a, b string) bool {
	return strings.HasPrefix(a+".", b+".") || strings.HasPrefix(b+".", a+".")
}
