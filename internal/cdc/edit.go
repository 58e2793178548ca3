package cdc

import (
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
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
	for path, list := range Fields(description.Lookup("disambiguatedPaths").Value) {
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
	for _, value := range Fields(description.Lookup("truncatedArrays").Value) {
		entry, _ := value.DocumentOK()
		add(Truncate, Text(entry.Lookup("field")), entry.Lookup("newSize"))
	}
	for _, value := range Fields(description.Lookup("removedFields").Value) {
		add(Unset, Text(value), bson.RawValue{Type: bson.TypeNull})
	}
	for name, value := range Fields(description.Lookup("updatedFields").Value) {
		add(Set, name, value)
	}
	return edits
}

func names(list bson.RawValue) (all []string) {
	for _, value := range Fields(list.Value) {
		name := string(Text(value))
		if index, isIndex := value.AsInt64OK(); isIndex {
			name = strconv.FormatInt(index, 10)
		}
		all = append(all, name)
	}
	return all
}

// ShowsIn reports whether doc is as the edit would leave it.
func (e Edit) ShowsIn(doc bson.Raw) bool {
	value, err := doc.LookupErr(e.Names...)
	switch e.Kind {
	case Unset:
		return err != nil
	case Truncate:
		length, _ := e.Value.AsInt64OK()
		return value.Type == bson.TypeArray && int64(len(FieldNames(value.Value))) == length
	default:
		return value.Equal(e.Value)
	}
}

// Text returns the bytes of a string value, or nil.
func Text(v bson.RawValue) []byte {
	if v.Type != bson.TypeString || len(v.Value) < 5 {
		return nil
	}
	return v.Value[4 : len(v.Value)-1]
}
