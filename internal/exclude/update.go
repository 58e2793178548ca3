package exclude

import (
	"bytes"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

// UpdateDescription returns a change event's updateDescription without the
// excluded paths and their values. Applied to a document that passed through
// Document, it gives what Document gives for the updated one.
func (p *Paths) UpdateDescription(desc bson.Raw) (_ bson.Raw, err error) {
	for _, root := range p.Roots() {
		if desc, err = (description{root: root}).filter(desc); err != nil {
			return nil, err
		}
	}
	return desc, nil
}

func (d description) filter(desc bson.Raw) (bson.Raw, error) {
	d.disambiguated, _ = desc.Lookup("disambiguatedPaths").DocumentOK()
	whole := bsoncore.Value{Type: bsoncore.TypeEmbeddedDocument, Data: desc}
	filtered, _, err := rewrite(whole, func(key []byte, part bsoncore.Value) (bsoncore.Value, verdict, error) {
		switch string(key) {
		case "updatedFields":
			return rewrite(part, func(path []byte, value bsoncore.Value) (bsoncore.Value, verdict, error) {
				switch at := d.locate(path); {
				case !at.Excluded():
					return at.filterValue(value)
				case d.isExcludedElement(path):
					// The update may have lengthened the array.
					return null, replace, nil
				}
				return value, remove, nil
			})
		case "removedFields", "truncatedArrays":
			return d.filterList(part)
		case "disambiguatedPaths":
			return rewrite(part, func(path []byte, value bsoncore.Value) (bsoncore.Value, verdict, error) {
				if d.locate(path).Excluded() && !d.isExcludedElement(path) {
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

// filterValue judges a value that an update sets at l, which is not excluded.
func (l Location) filterValue(v bsoncore.Value) (_ bsoncore.Value, _ verdict, err error) {
	switch {
	case l.OnTheWay() && !nests(v.Type):
		return null, replace, nil
	case l.settled() || !nests(v.Type):
		return v, keep, nil
	}
	v.Data, err = l.filter(new([]byte), v.Data, v.Type == bsoncore.TypeArray)
	return v, replace, err
}

// description finds the locations of an updateDescription's dotted paths.
type description struct {
	root Location
	// disambiguated lists the names of each path in which one holds a dot or is
	// a number. It is nil before MongoDB 6.1.
	disambiguated bson.Raw
}

func (d description) locate(path []byte) Location {
	if d.disambiguated == nil && !d.root.allowing {
		// Any dot may lie within a name, so a wildcard may span it. In an
		// allow-list that doubt must keep less, not more.
		return d.root.Field(path)
	}
	if names := d.names(path); len(names) > 0 {
		return d.follow(names)
	}
	return d.root.nestedFields(path)
}

// names returns the names and indexes of a path, if the server has listed them.
func (d description) names(path []byte) []bson.RawValue {
	list, ok := d.disambiguated.Lookup(string(path)).ArrayOK()
	if !ok {
		return nil
	}
	names, _ := list.Values()
	return names
}

func (d description) follow(names []bson.RawValue) Location {
	at := d.root
	for _, name := range names {
		if index, ok := name.AsInt64OK(); ok {
			at = at.element(strconv.AppendInt(nil, index, 10))
		} else {
			text, _ := name.StringValueOK()
			at = at.Field([]byte(text))
		}
	}
	return at
}

// isExcludedElement reports whether an excluded path ends at an array element
// whose array is not excluded. Where the server does not say, a number counts as an index.
func (d description) isExcludedElement(path []byte) bool {
	dot := bytes.LastIndexByte(path, '.')
	if dot < 0 || !numeric(path[dot+1:]) {
		return false
	}
	if names := d.names(path); len(names) > 0 {
		last := len(names) - 1
		return names[last].IsNumber() && !d.follow(names[:last]).Excluded()
	}
	return !d.locate(path[:dot]).Excluded()
}

// filterList drops the excluded entries from a list of paths, or of documents
// that hold a path in "field".
func (d description) filterList(list bsoncore.Value) (bsoncore.Value, verdict, error) {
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
		if d.locate([]byte(path)).Excluded() {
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
