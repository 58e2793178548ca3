package audit

import (
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// edit is one step of an update: it sets or removes a field, or truncates an array.
type edit struct {
	path     []string
	value    bson.RawValue // absent for a removal
	truncate bool
	length   int // of the array, after truncation
}

// editsOf lists an updateDescription in the order in which it applies.
func editsOf(description bson.Raw) []edit {
	var edits []edit
	for _, e := range cdc.Edits(description) {
		switch e.Kind {
		case cdc.Truncate:
			length, _ := e.Value.AsInt64OK()
			edits = append(edits, edit{path: e.Names, truncate: true, length: int(max(length, 0))})
		case cdc.Unset:
			edits = append(edits, edit{path: e.Names})
		case cdc.Set:
			edits = append(edits, edit{path: e.Names, value: e.Value})
		}
	}
	return edits
}

// effect is what one change does to one field. The zero effect does nothing.
type effect struct {
	// overwrites says that the field becomes value, whatever it was.
	overwrites bool
	value      bson.RawValue
	unknown    bool // the record does not hold the value
	// named says that the change names the field or a part of it, and so all but
	// surely altered it. A change to a parent often writes back what was there.
	named bool
	// inside are edits to parts of the field, with paths relative to it.
	inside []edit
}

func (e effect) touches() bool { return e.overwrites || len(e.inside) > 0 }

func effectOfEdits(edits []edit, field []string) effect {
	var result effect
	for _, e := range edits {
		shared := min(len(e.path), len(field))
		switch {
		case !slices.Equal(e.path[:shared], field[:shared]):
		case len(e.path) > len(field), len(e.path) == len(field) && e.truncate:
			e.path = e.path[shared:]
			result.named, result.inside = true, append(result.inside, e)
		case !e.truncate:
			result = effect{overwrites: true, value: descend(e.value, field[shared:]), named: len(e.path) == len(field)}
		default:
			if index, ok := arrayIndex(field[shared]); ok && index >= e.length {
				result = effect{overwrites: true}
			}
		}
	}
	return result
}

func arrayIndex(name string) (int, bool) {
	index, err := strconv.Atoi(name)
	return index, err == nil && index >= 0 && strconv.Itoa(index) == name
}
