package exclude

import (
	"bytes"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

// UpdateDescription returns a change event's updateDescription without the
// excluded paths and their values. Applied to a document that passed through
// Document, it gives what Document gives for the updated one.
func (p *Paths) UpdateDescription(desc bson.Raw) (bson.Raw, error) {
	if p == nil {
		return desc, nil
	}
	root := p.Root()
	whole := bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: desc}
	filtered, _, err := rewrite(whole, func(key []byte, part bsoncore.Value) (bsoncore.Value, verdict, error) {
		switch string(key) {
		case "updatedFields":
			return rewrite(part, func(path []byte, value bsoncore.Value) (bsoncore.Value, verdict, error) {
				switch at := root.Field(path); {
				case !at.Excluded():
					return at.filter(value, 0)
				case root.isExcludedElement(path, desc):
					// The update may have lengthened the array.
					return null, replace, nil
				}
				return value, remove, nil
			})
		case "removedFields", "truncatedArrays":
			return root.filterList(part)
		case "disambiguatedPaths":
			return rewrite(part, func(path []byte, value bsoncore.Value) (bsoncore.Value, verdict, error) {
				if root.Field(path).Excluded() && !root.isExcludedElement(path, desc) {
					return value, remove, nil
				}
				return value, keep, nil
			})
		}
		// A part that a later server adds could hold anything.
		return part, remove, nil
	})
	return filtered.Data, err
}

// isExcludedElement reports whether an excluded path ends at an array element
// whose array is not excluded. Where desc does not say, a number counts as an index.
func (l Location) isExcludedElement(path []byte, desc bson.Raw) bool {
	dot := bytes.LastIndexByte(path, '.')
	if dot < 0 || !numeric(path[dot+1:]) || l.Field(path[:dot]).Excluded() {
		return false
	}
	components, ok := desc.Lookup("disambiguatedPaths", string(path)).ArrayOK()
	if !ok {
		return true
	}
	values, err := components.Values()
	return err == nil && len(values) > 0 && values[len(values)-1].IsNumber()
}

// filterList drops the excluded entries from a list of paths, or of documents
// that hold a path in "field".
func (l Location) filterList(list bsoncore.Value) (bsoncore.Value, verdict, error) {
	var kept []bsoncore.Value
	_, decision, err := rewrite(list, func(_ []byte, entry bsoncore.Value) (bsoncore.Value, verdict, error) {
		name := entry
		if doc, ok := entry.DocumentOK(); ok {
			name = doc.Lookup("field")
		}
		path, ok := name.StringValueOK()
		if !ok {
			return entry, remove, extjson.ErrMalformed
		}
		if l.Field([]byte(path)).Excluded() {
			return entry, remove, nil
		}
		kept = append(kept, entry)
		return entry, keep, nil
	})
	if err != nil || decision == keep {
		return list, decision, err
	}
	// Built anew, since an array's keys must count up from 0.
	return bsoncore.Value{Type: bsoncore.TypeArray, Data: bsoncore.BuildArray(nil, kept...)}, replace, nil
}
