package cdc

import (
	"bytes"
	"iter"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Fields yields the names and values of a document without allocating. It ends
// early on malformed BSON, which the encoder then refuses.
func Fields(doc bson.Raw) iter.Seq2[[]byte, bson.RawValue] {
	return func(yield func([]byte, bson.RawValue) bool) {
		for rest := doc[min(4, len(doc)):]; len(rest) > 1; {
			nameEnd := 1 + bytes.IndexByte(rest[1:], 0)
			if nameEnd == 0 {
				return
			}
			value, after, ok := bsoncore.ReadValue(rest[nameEnd+1:], bsoncore.Type(rest[0]))
			if !ok || !yield(rest[1:nameEnd], bson.RawValue{Type: bson.Type(value.Type), Value: value.Data}) {
				return
			}
			rest = after
		}
	}
}

// FieldNames lists the names of a document's fields.
func FieldNames(doc bson.Raw) []string {
	var names []string
	for name := range Fields(doc) {
		names = append(names, string(name))
	}
	return names
}

// AppendField appends one field of a document that is being built.
func AppendField(dst []byte, name string, value bson.RawValue) []byte {
	return append(bsoncore.AppendHeader(dst, bsoncore.Type(value.Type), name), value.Value...)
}

// ID returns the _id of a document or of a document key.
func ID(doc bson.Raw) bson.RawValue {
	for name, value := range Fields(doc) {
		if string(name) == "_id" {
			return value
		}
	}
	return bson.RawValue{}
}

// CanBeID reports whether MongoDB would store a value as an _id.
func CanBeID(v bson.RawValue) bool {
	return !v.IsZero() && v.Type != bson.TypeArray && v.Type != bson.TypeRegex && v.Type != bson.TypeUndefined
}

// AppendIDKey appends the document {_id: id}.
func AppendIDKey(dst []byte, id bson.RawValue) []byte {
	start, dst := bsoncore.AppendDocumentStart(dst)
	return EndDocument(AppendField(dst, "_id", id), start)
}

// KeyFields lists the fields that a document key may have, in its order.
func (c *Collection) KeyFields() []string {
	if slices.Contains(c.ShardKey, "_id") {
		return c.ShardKey
	}
	return slices.Concat(c.ShardKey, []string{"_id"})
}

// AppendKey appends a document's key as the change stream writes it: the shard
// key's fields in pattern order, dotted names flat, missing ones left out, and
// then _id.
func (c *Collection) AppendKey(dst []byte, doc bson.Raw) []byte {
	if c.ShardKey == nil {
		return AppendIDKey(dst, ID(doc))
	}
	start, dst := bsoncore.AppendDocumentStart(dst)
	for _, field := range c.KeyFields() {
		if value, err := doc.LookupErr(strings.Split(field, ".")...); err == nil {
			dst = AppendField(dst, field, value)
		}
	}
	return EndDocument(dst, start)
}

// EndDocument ends the document or array that begins at start.
func EndDocument(dst []byte, start int32) []byte {
	dst = append(dst, 0)
	return bsoncore.UpdateLength(dst, start, int32(len(dst))-start)
}

// HasKey reports whether doc has, by value, every field of a document key.
func HasKey(doc, key bson.Raw) bool {
	for name, want := range Fields(key) {
		got, err := doc.LookupErr(strings.Split(string(name), ".")...)
		if err != nil || !SameValue(got, want) {
			return false
		}
	}
	return true
}
