package mongodb

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// Filter is the query that a collection's documents must match to be read at all.
// The server alone judges a document. The client only knows which fields it goes by.
type Filter struct {
	Query bson.Raw
	// reads holds those fields as fixedPart gives them, unless readsAll is set.
	reads    []string
	readsAll bool
}

// ParseFilter reads a query in Extended JSON. It returns nil for the empty one.
func ParseFilter(text string) (*Filter, error) {
	value, err := extjson.ParseValue([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%w; quote its keys, and write types as Extended JSON", err)
	}
	query, isDocument := value.DocumentOK()
	if !isDocument {
		return nil, errors.New(`it must be a JSON object, such as {"status": "open"}`)
	}
	if len(cdc.FieldNames(query)) == 0 {
		return nil, nil
	}
	f := &Filter{Query: query}
	f.noteQuery(query)
	return f, checkOperators(value, false)
}

// Reads reports whether a write to a dotted path may change whether a document matches.
func (f *Filter) Reads(path string) bool {
	written := fixedPart(path)
	return f.readsAll || slices.ContainsFunc(f.reads, func(read string) bool {
		return strings.HasPrefix(read, written) || strings.HasPrefix(written, read)
	})
}

// fixedPart returns a path up to its first array index, with a dot after each name.
// A write to one element can add others, and a query passes through all of them.
func fixedPart(path string) string {
	names := strings.Split(path, ".")
	if i := slices.IndexFunc(names[1:], func(name string) bool { return strings.Trim(name, "0123456789") == "" }); i >= 0 {
		names = names[:1+i]
	}
	return strings.Join(names, ".") + "."
}

func (f *Filter) noteQuery(query bson.Raw) {
	for name, value := range cdc.Fields(query) {
		switch name := string(name); name {
		case "$and", "$or", "$nor":
			for _, part := range children(value) {
				doc, _ := part.DocumentOK()
				f.noteQuery(doc)
			}
		case "$expr":
			f.noteExpression(value)
		case "$comment":
		default:
			f.readsAll = f.readsAll || strings.HasPrefix(name, "$")
			f.reads = append(f.reads, fixedPart(name))
		}
	}
}

func (f *Filter) noteExpression(value bson.RawValue) {
	text := string(cdc.Text(value))
	if strings.HasPrefix(text, "$$ROOT") || strings.HasPrefix(text, "$$CURRENT") {
		f.readsAll = true
	} else if path, isPath := strings.CutPrefix(text, "$"); isPath {
		f.reads = append(f.reads, fixedPart(path))
	}
	for name, child := range children(value) {
		f.readsAll = f.readsAll || string(name) == "$getField"
		f.noteExpression(child)
	}
}

// checkOperators refuses what makes a document start or stop matching with no
// write, and what cannot be asked of one document by its _id.
func checkOperators(value bson.RawValue, inExpression bool) error {
	const changes = "%s lets a document start or stop matching with no write, which no change stream reports: compare with a fixed value"
	if variable, _, _ := strings.Cut(string(cdc.Text(value)), "."); inExpression && slices.Contains([]string{"$$NOW", "$$CLUSTER_TIME", "$$USER_ROLES"}, variable) {
		return fmt.Errorf(changes, variable)
	}
	for name, child := range children(value) {
		switch string(name) {
		case "$literal":
			continue
		case "$rand", "$sampleRate":
			return fmt.Errorf(changes, name)
		case "$text", "$near", "$nearSphere":
			return fmt.Errorf("%s needs an index of its own, and documents are read by _id: use $regex or $geoWithin", name)
		}
		if err := checkOperators(child, inExpression || string(name) == "$expr"); err != nil {
			return err
		}
	}
	return nil
}

// children yields the fields of a document or the elements of an array.
func children(value bson.RawValue) iter.Seq2[[]byte, bson.RawValue] {
	if value.Type != bson.TypeEmbeddedDocument && value.Type != bson.TypeArray {
		return cdc.Fields(nil)
	}
	return cdc.Fields(value.Value)
}
