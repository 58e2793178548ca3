package cdc

import "time"

// Operation is a change's operationType.
type Operation string

// The operations that a page can hold.
const (
	Insert       Operation = "insert"
	Update       Operation = "update"
	Replace      Operation = "replace"
	Delete       Operation = "delete"
	Drop         Operation = "drop"
	Rename       Operation = "rename"
	DropDatabase Operation = "dropDatabase"
	Create       Operation = "create"
	// Rekey stands for every event that shards a collection or changes its shard key.
	Rekey Operation = "rekey"
)

// OnDocument reports whether the operation changes one document.
func (o Operation) OnDocument() bool {
	return o == Insert || o == Update || o == Replace || o == Delete
}

// Change is one change, as raw BSON.
type Change struct {
	Operation Operation
	Time      Time
	// Token and TypeBits are the _data and _typeBits of the event's resume token.
	Token, TypeBits []byte
	// Unfinished says that a restart after this change must begin before its
	// event, because more of that event or of an earlier one is still to come.
	Unfinished bool
	// Derived says that the event did not name Key, so that one event may have
	// given several changes.
	Derived bool
	Event   Document

	Namespace Namespace
	To        Namespace // of a rename
	// UUID is that of the collection which had the name Namespace when the change
	// was made. A dropped database has none.
	UUID UUID
	// Displaced is the collection that had the name To until a rename. MongoDB
	// gives it from 6.0 on.
	Displaced UUID

	// The rest is set for operations on a document.

	// Collection describes what has the name now, which may be a later collection.
	Collection *Collection
	Key        Document
	// Document and Before are nil where the mode or the server gives none.
	Document, Before Document
	Description      Document
	// Missing says that the document had gone when it was looked up.
	Missing bool
	// Session and Transaction identify the change's transaction, if any.
	Session     []byte
	Transaction int64
}

// AppendPosition appends the position just after the change's event.
func (c *Change) AppendPosition(dst []byte) []byte {
	return AppendTypeBits(append(dst, c.Token...), c.TypeBits)
}

// Position returns the position just after the change's event.
func (c *Change) Position() Position { return Position(c.AppendPosition(nil)) }

// Page is a run of changes, possibly empty, and the position after them.
type Page struct {
	Changes  []Change
	Position Position
	// Behind says that more changes are known to be waiting.
	Behind bool
	// AsOf is a time before which every change is in this page or an earlier one:
	// that of Position, or a later one if the server is known to have been idle.
	AsOf time.Time
	// Stall, if set, says why the position stands still though it should move.
	// The stream goes on, and repeats it now and then.
	Stall error
	// Err is set on the last page, which has nothing else.
	Err error
}
