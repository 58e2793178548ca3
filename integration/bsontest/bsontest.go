// Package bsontest makes BSON documents for tests.
package bsontest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Parse returns the document that Extended JSON text stands for.
func Parse(t testing.TB, text string) bson.Raw {
	t.Helper()
	var doc bson.Raw
	require.NoError(t, bson.UnmarshalExtJSON([]byte(text), false, &doc), text)
	return doc
}

// Marshal returns doc as BSON.
func Marshal(t testing.TB, doc bson.D) bson.Raw {
	t.Helper()
	raw, err := bson.Marshal(doc)
	require.NoError(t, err)
	return raw
}

// Nested returns a document that is depth documents deep, counting itself, each under the key "a".
func Nested(depth int) bson.Raw {
	var doc []byte
	for level := depth - 1; level > 0; level-- {
		doc = bsoncore.AppendHeader(bsoncore.AppendInt32(doc, int32(5+8*level)), bsoncore.TypeEmbeddedDocument, "a")
	}
	return append(bsoncore.AppendInt32(doc, 5), make([]byte, depth)...)
}

// Order returns a typical nested document of 1 KB and 47 values.
func Order(t testing.TB) bson.Raw {
	t.Helper()
	return Parse(t, `{
		"_id": {"$oid": "65f1c0de8a3b4c5d6e7f8091"}, "number": {"$numberLong": "4000123456"}, "status": "shipped",
		"created_at": {"$date": "2024-03-13T15:04:05.123Z"}, "paid": true, "total": 184.75, "coupon": null,
		"customer": {"id": 48213, "name": "Customer 48213", "email": "customer48213@example.com",
			"address": {"street": "221 Long Meadow Road", "city": "Springfield", "zip": "49007", "geo": [-85.587229, 42.291707]}},
		"items": [
			{"sku": "SKU-000451", "title": "Stainless steel bottle", "quantity": 2, "price": 24.5},
			{"sku": "SKU-018200", "title": "Trail running shoes", "quantity": 1, "price": 119.99},
			{"sku": "SKU-007734", "title": "Merino socks", "quantity": 3, "price": 5.25}],
		"tags": ["priority", "gift", "returning-customer"],
		"note": "`+strings.Repeat("Leave the parcel by the side door. ", 10)+`"}`)
}
