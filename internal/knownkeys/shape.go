package knownkeys

import (
	"bytes"
	"regexp"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// lookalikes are the types that ordinary JSON and text columns turn into strings.
var lookalikes = []struct {
	text *regexp.Regexp
	// shape begins with the type's kind.
	shape []byte
}{
	{regexp.MustCompile(`^(?i:[0-9a-f]{24})$`), []byte{byte(bson.TypeObjectID)}},
	{regexp.MustCompile(`^(?i:[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`), []byte{byte(bson.TypeBinary), bson.TypeBinaryUUID}},
	{regexp.MustCompile(`^-?\d+(\.\d+)?$`), []byte{byte(bson.TypeDouble)}},
	{regexp.MustCompile(`^\d{4}-\d\d-\d\d[T ]\d\d:\d\d`), []byte{byte(bson.TypeDateTime)}},
}

// form is how an _id is built. Two _ids can be equal only if they have one
// shape. Those of one family may be a single _id before and after a destination
// has dropped its types or sorted its fields.
type form struct{ family, shape string }

func formOf(id bson.RawValue) form {
	return form{family: string(appendFamily(nil, id)), shape: string(appendShape(nil, id))}
}

// kind is a value's type, with the types that compare alike as one.
func kind(v bson.RawValue) bson.Type {
	switch {
	case v.IsNumber():
		return bson.TypeDouble
	case v.Type == bson.TypeSymbol:
		return bson.TypeString
	default:
		return v.Type
	}
}

// appendShape appends the kind, a binary's subtype, and a document's fields in
// their order.
func appendShape(dst []byte, v bson.RawValue) []byte {
	dst = append(dst, byte(kind(v)))
	if subtype, _, isBinary := v.BinaryOK(); isBinary {
		return append(dst, subtype)
	}
	if doc, isDocument := v.DocumentOK(); isDocument {
		for name, value := range cdc.Fields(doc) {
			dst = appendShape(append(append(dst, name...), 0), value)
		}
		return append(dst, 0)
	}
	return dst
}

// appendFamily appends the shape with its fields sorted, and with each string
// taken for the type that it looks like.
func appendFamily(dst []byte, v bson.RawValue) []byte {
	if text, isText := v.StringValueOK(); isText {
		for _, like := range lookalikes {
			if like.text.MatchString(text) {
				return append(dst, like.shape...)
			}
		}
	}
	doc, isDocument := v.DocumentOK()
	if !isDocument {
		return appendShape(dst, v)
	}
	var fields [][]byte
	for name, value := range cdc.Fields(doc) {
		fields = append(fields, appendFamily(slices.Concat(name, []byte{0}), value))
	}
	slices.SortFunc(fields, bytes.Compare)
	return append(append(append(dst, byte(bson.TypeEmbeddedDocument)), slices.Concat(fields...)...), 0)
}
