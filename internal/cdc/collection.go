package cdc

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// UUID tells a collection from every other, whatever their names: 16 bytes in
// unpadded URL-safe base64.
type UUID string

// NoUUID stands for no collection.
const NoUUID UUID = ""

// Is reports whether two UUIDs are of one collection.
func (u UUID) Is(other UUID) bool { return u != NoUUID && u == other }

// Collection describes a captured collection at one moment. It never changes.
type Collection struct {
	Namespace
	// UUID is NoUUID if the collection does not exist.
	UUID UUID
	// SeenAt is a cluster time by which the description was read.
	SeenAt    bson.Timestamp
	Validator bson.Raw
	Images    bool
	// ShardKey lists the key's fields in pattern order. It is nil if the
	// collection is not sharded, or if KeyHidden is set.
	ShardKey []string
	// KeyHidden says that the collection is or may be sharded, by a key that the
	// user may not learn. Document keys are then _id alone.
	KeyHidden bool
	// Sample is some of its documents, as they are stored. Only the description
	// with which a copy begins may have one.
	Sample []Document
}

// Exists reports whether the collection existed when it was described.
func (c *Collection) Exists() bool { return c.UUID != NoUUID }

// MayHaveTwins reports whether two documents may have one _id, as they can on
// different shards.
func (c *Collection) MayHaveTwins() bool {
	return c.KeyHidden || slices.ContainsFunc(c.ShardKey, func(field string) bool { return field != "_id" })
}

// Missing is the keys of one collection that the source no longer has.
type Missing struct {
	Collection *Collection
	Keys       []Document
	// Documents have the _id of one of those keys, under another key.
	Documents []Document
}

// Mark is a place in the log of remembered keys. The JSON names are the checkpoint's.
type Mark struct {
	// Piece is the number of the piece that takes the next key.
	Piece int64 `json:"piece"`
	// Keys and Bytes count all that the log has ever taken.
	Keys  int64 `json:"keys"`
	Bytes int64 `json:"bytes"`
}
