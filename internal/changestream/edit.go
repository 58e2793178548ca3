package changestream

import (
	"bytes"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/source"
)

// Edit is one step of an update.
type Edit struct {
	Kind EditKind
	// Path is dotted, as the server reports it.
	Path string
	// Names is the components of Path. It is never empty.
	Names []string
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
	// The server spells out the paths in which a name holds a dot or is a number.
	spelledOut := map[string][]string{}
	for path, list := range source.Fields(description.Lookup("disambiguatedPaths").Value) {
		spelledOut[string(path)] = names(list)
	}
	var edits []Edit
	add := func(kind EditKind, path []byte, value bson.RawValue) {
		e := Edit{Kind: kind, Path: string(path), Names: spelledOut[string(path)], Value: value}
		if len(e.Names) == 0 {
			e.Names = strings.Split(e.Path, ".")
		}
		edits = append(edits, e)
	}
	for _, value := range source.Fields(description.Lookup("truncatedArrays").Value) {
		entry, _ := value.DocumentOK()
		add(Truncate, text(entry.Lookup("field")), entry.Lookup("newSize"))
	}
	for _, value := range source.Fields(description.Lookup("removedFields").Value) {
		add(Unset, text(value), bson.RawValue{Type: bson.TypeNull})
	}
	for name, value := range source.Fields(description.Lookup("updatedFields").Value) {
		add(Set, name, value)
	}
	return edits
}

func names(list bson.RawValue) (all []string) {
	for _, value := range source.Fields(list.Value) {
		name := string(text(value))
		if index, isIndex := value.AsInt64OK(); isIndex {
			name = strconv.FormatInt(index, 10)
		}
		all = append(all, name)
	}
	return all
}

// showsIn reports whether doc is as the edit would leave it.
func (e Edit) showsIn(doc bson.Raw) bool {
	value, err := doc.LookupErr(e.Names...)
	switch e.Kind {
	case Unset:
		return err != nil
	case Truncate:
		length, _ := e.Value.AsInt64OK()
		return value.Type == bson.TypeArray && int64(len(source.FieldNames(value.Value))) == length
	default:
		return value.Equal(e.Value)
	}
}

// setsID reports whether an update description sets _id or a part of it. It runs
// for every update, and so does not list the edits.
func setsID(description bson.Raw) bool {
	for name := range source.Fields(description.Lookup("updatedFields").Value) {
		if string(name) == "_id" || bytes.HasPrefix(name, []byte("_id.")) {
			return true
		}
	}
	return false
}

// overlaps reports whether one dotted path is the other or lies within it.
func overlaps(a, b string) bool {
	return strings.HasPrefix(a+".", b+".") || strings.HasPrefix(b+".", a+".")
}
