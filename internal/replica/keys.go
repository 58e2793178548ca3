package replica

import (
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/mongodb"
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
	return options.Find().SetProjection(mongodb.KeyProjection(source))
}
