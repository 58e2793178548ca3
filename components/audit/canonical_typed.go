package audit

import (
	"bytes"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

// commonTypes are read here, many times faster than by the driver. Each is an
// opening, a string and a closing. parse takes only the canonical spelling.
var commonTypes = []struct {
	opening, closing string
	t                bson.Type
	parse            func(text string) (value []byte, ok bool)
}{
	{`{"$numberInt":"`, `}`, bson.TypeInt32, integer(32)},
	{`{"$numberLong":"`, `}`, bson.TypeInt64, integer(64)},
	{`{"$date":{"$numberLong":"`, `}}`, bson.TypeDateTime, integer(64)},
	{`{"$numberDouble":"`, `}`, bson.TypeDouble, func(text string) ([]byte, bool) {
		f, err := strconv.ParseFloat(text, 64)
		return bsoncore.AppendDouble(nil, f), err == nil
	}},
	{`{"$oid":"`, `}`, bson.TypeObjectID, func(text string) ([]byte, bool) {
		id, err := bson.ObjectIDFromHex(text)
		return id[:], err == nil && id.Hex() == text
	}},
}

func integer(bits int) func(string) ([]byte, bool) {
	return func(text string) ([]byte, bool) {
		n, err := strconv.ParseInt(text, 10, bits)
		return bsoncore.AppendInt64(nil, n)[:bits/8], err == nil && strconv.FormatInt(n, 10) == text
	}
}

// otherOpenings start the canonical form of every other type. They leave out
// the relaxed and legacy forms that the driver would also take.
var otherOpenings = []string{
	`{"$timestamp":{`, `{"$binary":{`, `{"$numberDecimal":"`, `{"$regularExpression":{`, `{"$symbol":"`,
	`{"$code":"`, `{"$dbPointer":{`, `{"$minKey":1}`, `{"$maxKey":1}`, `{"$undefined":true}`,
}

// typedValue reads the typed value that text starts with, and returns its length
// in text: zero if the object there is a document. Keys are matched as they are
// written, so one with an escaped dollar sign is always a field name.
func typedValue(text []byte) (bson.RawValue, int) {
	if !hasPrefix(text, `{"$`) {
		return bson.RawValue{}, 0
	}
	for _, c := range commonTypes {
		if !hasPrefix(text, c.opening) {
			continue
		}
		start := len(c.opening) - 1
		end := start + stringSize(text[start:])
		if value, ok := c.parse(string(text[start+1 : end-1])); ok && hasPrefix(text[end:], c.closing) {
			return bson.RawValue{Type: c.t, Value: value}, end + len(c.closing)
		}
	}
	if slices.ContainsFunc(otherOpenings, func(opening string) bool { return hasPrefix(text, opening) }) {
		size := objectSize(text)
		if value, err := extjson.ParseValue(text[:size]); err == nil {
			return value, size
		}
	}
	return bson.RawValue{}, 0
}

func hasPrefix(text []byte, prefix string) bool { return bytes.HasPrefix(text, []byte(prefix)) }
