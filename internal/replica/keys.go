package replica

import (
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// KeyOf returns the document_key that a document has in source.
func KeyOf(source *cdc.Collection, doc bson.Raw) (string, error) {
	return KeyText(source.AppendKey(make([]byte, 0, 32), doc))
}

// KeyText returns a key as the document_key metadata has it.
func KeyText(key bson.Raw) (string, error) {
	text, err := extjson.AppendDocument(make([]byte, 0, 64), key, extjson.Canonical)
	return string(text), err
}

// KeysOnly returns the options of a find that reads what KeyOf needs.
func KeysOnly(source *cdc.Collection) *options.FindOptionsBuilder {
	var fields bson.D
	for _, path := range source.KeyFields() {
		// A projection refuses a path beside its parent, as "_id.region" beside "_id".
		top, _, _ := strings.Cut(path, ".")
		if !slices.ContainsFunc(fields, func(e bson.E) bool { return e.Key == top }) {
			fields = append(fields, bson.E{Key: top, Value: 1})
		}
	}
	return options.Find().SetProjection(fields)
}
