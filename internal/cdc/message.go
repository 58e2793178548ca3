package cdc

import "go.mongodb.org/mongo-driver/v2/bson"

// Document is a BSON document, or a document key.
type Document = bson.Raw

// Reason says why a job emits messages.
type Reason string

// The values of the snapshot_reason metadata.
const (
	Initial  Reason = "initial"
	Gap      Reason = "gap"
	Backfill Reason = "backfill"
	// The others are those of a sweep alone.
	Replaced Reason = "replaced"
	Rekeyed  Reason = "rekeyed"
	Dropped  Reason = "dropped"
	Filtered Reason = "filter"
)

// Origin says which job emits a message.
type Origin struct {
	Collection *Collection
	Reason     Reason
	// Backfill, the job's label, and Started tell it from others of the collection.
	Backfill string
	Started  Time
	// After is a cluster time that what was read is at least as new as.
	After Time
}

// Content is what a run of messages is made from, one message for each item.
// At most one of Changes, Reads, Deletes and Control is set.
type Content struct {
	Changes []Change
	// Reads are copied documents, and Deletes the keys that a sweep found gone.
	Reads, Deletes []Document
	Origin         *Origin
	Control        *Control

	Aliases Aliases
}

// Len returns the number of items.
func (c *Content) Len() int {
	if c.Control != nil {
		return 1
	}
	return len(c.Changes) + len(c.Reads) + len(c.Deletes)
}

// Skip removes the first n items, where n is above zero.
func (c *Content) Skip(n int) {
	c.Changes = c.Changes[min(n, len(c.Changes)):]
	c.Reads = c.Reads[min(n, len(c.Reads)):]
	c.Deletes = c.Deletes[min(n, len(c.Deletes)):]
	c.Control = nil
}

// Message is an encoded message. It never changes, so it can be sent again.
type Message struct {
	*Kind
	Body []byte
	// These are the values of the metadata, or empty where a message has none.
	EventID, Time, Key, Transaction, Before string
	Missing                                 bool

	// Document is equal for the messages of one _id in one collection, also where
	// its type differs, as between long 7 and int 7. Row is equal for those of
	// them that have the same document_key.
	Document, Row uint64
	// Whole says that the message gives the entire state of that row.
	Whole bool
	// RawKey is the document_key in BSON. It is empty in a message that writes no
	// row. Adds says that the destination may not have had that row.
	RawKey string
	Adds   bool
	// Resume says where to go on after this message: the Position of a change,
	// unless it has none of its own, or the Bound of a read.
	Resume string
}

// Kind is what runs of messages have in common.
type Kind struct {
	Operation string
	Namespace Namespace
	// Metadata is boxed as Benthos takes it, so that setting it allocates nothing.
	Metadata []Metadatum
	// Schema is nil while it is unknown.
	Schema *Schema
}

// Schema is one state of a collection's schema. It never changes.
type Schema struct {
	// Value is that of the metadata.
	Value any
	// Within one Lineage, all that fits a Version fits every later one. A schema
	// that is forgotten, or loses excluded fields, begins another.
	Lineage, Version uint64
}

// Metadatum is one entry of a message's metadata.
type Metadatum struct {
	Key   string
	Value any
}
