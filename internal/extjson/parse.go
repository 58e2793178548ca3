package extjson

import (
	"encoding/json"
	"errors"
	"slices"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// ParseValue reads exactly one value, in either Extended JSON mode. The driver
// alone would ignore whatever follows the first, and reads only documents.
func ParseValue(text []byte) (bson.RawValue, error) {
	if !json.Valid(text) || !utf8.Valid(text) {
		return bson.RawValue{}, errors.New("it is not valid JSON")
	}
	var doc bson.Raw
	if err := bson.UnmarshalExtJSON(slices.Concat([]byte(`{"v":`), text, []byte(`}`)), false, &doc); err != nil {
		return bson.RawValue{}, err
	}
	return doc.LookupErr("v")
}
