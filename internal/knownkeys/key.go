package knownkeys

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// longestKey is the most bytes of one listed key.
const longestKey = 1 << 20

// parseKey returns the key with its fields in the order of a document_key.
func parseKey(body []byte, coll *cdc.Collection) (bson.Raw, error) {
	if len(body) > longestKey {
		return nil, fmt.Errorf("it is longer than %d bytes", longestKey)
	}
	// The driver's parser ignores whatever follows the first value.
	if !json.Valid(body) || body[0] != '{' || !utf8.Valid(body) {
		return nil, errors.New(`it must be one JSON object in UTF-8, such as {"_id":{"$oid":"..."}}`)
	}
	var given bson.Raw
	if err := bson.UnmarshalExtJSON(body, false, &given); err != nil {
		return nil, err
	}
	id := cdc.ID(given)
	if !cdc.CanBeID(id) {
		return nil, errors.New("it has no _id that a document could have")
	}
	if inner, isDocument := id.DocumentOK(); isDocument && slices.ContainsFunc(cdc.FieldNames(inner), isOperator) {
		return nil, errors.New("its _id is no Extended JSON value")
	}
	if !coll.Exists() {
		// Its shard key, if it had one, went with the collection.
		return given, nil
	}
	var fields []byte
	for _, name := range coll.KeyFields() {
		if value, err := given.LookupErr(name); err == nil {
			fields = cdc.AppendField(fields, name, value)
		}
	}
	key := bsoncore.BuildDocument(nil, fields)
	if len(key) != len(given) {
		return nil, fmt.Errorf("it may have only the fields %q, once each", coll.KeyFields())
	}
	return key, nil
}

// isOperator reports whether a field name begins with $ and is not of a DBRef.
func isOperator(name string) bool {
	return strings.HasPrefix(name, "$") && name != "$ref" && name != "$id" && name != "$db"
}
