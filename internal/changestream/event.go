// Package changestream turns MongoDB's change stream into pages of changes that
// are ready to encode: reassembled, with their documents looked up in batches
// and shard-key changes spelled out. It keeps no position of its own.
package changestream

import (
	"bytes"
	"encoding/hex"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/source"
)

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
)

// OnDocument reports whether the operation changes one document.
func (o Operation) OnDocument() bool {
	return o == Insert || o == Update || o == Replace || o == Delete
}

// Namespace names a collection.
type Namespace struct {
	Database, Collection string
}

// Change is one change, as raw BSON.
type Change struct {
	Operation Operation
	Time      bson.Timestamp
	// Token and TypeBits are the _data and _typeBits of the event's resume token.
	Token, TypeBits []byte
	// Unfinished says that a restart after this change must begin before its
	// event, because more of that event or of an earlier one is still to come.
	Unfinished bool
	// Derived says that the change is not the event as it came, so one event may have
	// given several changes.
	Derived bool
	Event   bson.Raw

	Namespace Namespace
	To        Namespace // of a rename
	// UUID is that of the collection which had the name Namespace when the change
	// was made, in the form of source.Collection.UUID. A dropped database has none.
	UUID string

	// The rest is set for operations on a document.

	Collection *source.Collection
	Key        bson.Raw
	// Document and Before are nil where the mode or the server gives none.
	Document, Before bson.Raw
	Description      bson.Raw
	// Missing says that the document had gone when it was looked up.
	Missing bool
	// Session and Transaction identify the change's transaction, if any.
	Session     []byte
	Transaction int64

	// paired marks a delete that is followed by the insert of its move.
	paired bool
	// moves marks a change that may have given its document another key, and that
	// is to be spelled out as a delete and a write.
	moves bool
	// maybeOrphan marks a change that may have been made to an orphan.
	maybeOrphan bool
	omitted     omission
	// split is set on a fragment of an event.
	split bson.Raw
}

// AppendPosition appends the position just after the change's event.
func (c *Change) AppendPosition(dst []byte) []byte {
	return checkpoint.AppendTypeBits(append(dst, c.Token...), c.TypeBits)
}

// Position returns the position just after the change's event.
func (c *Change) Position() checkpoint.Position { return checkpoint.Position(c.AppendPosition(nil)) }

// Page is a run of changes, possibly empty, and the position after them.
type Page struct {
	Changes  []Change
	Position checkpoint.Position
	// Behind says that more changes are known to be waiting.
	Behind bool
	ReadAt time.Time
	// AsOf is a time before which every change is in this page or an earlier one.
	AsOf time.Time
	// Stall, if set, is a report of why the position stands still though it
	// should move. The stream goes on, and repeats it now and then.
	Stall error
	// Err is set on the last page, which has nothing else.
	Err error

	// slabs hold the changes' bytes, unless a later page needs those too.
	slabs []*source.Slab
}

// Release ends the use of the page's changes. Pages are released in order.
func (p *Page) Release() {
	for _, slab := range p.slabs {
		slab.Release()
	}
}

// parse reads an event in one pass. It borrows strings from the previous
// change, which usually has the same ones.
func parse(event bson.Raw, previous *Change) Change {
	c := Change{Event: event}
	var uuid []byte
	for name, value := range source.Fields(event) {
		doc, _ := value.DocumentOK()
		switch string(name) {
		case "_id":
			c.Token, c.TypeBits = parseToken(doc)
		case "operationType":
			c.Operation = intern(text(value), previous.Operation)
		case "clusterTime":
			c.Time.T, c.Time.I, _ = value.TimestampOK()
		case "ns":
			c.Namespace = parseNamespace(doc, previous.Namespace)
		case "to":
			c.To = parseNamespace(doc, previous.To)
		case "collectionUUID":
			_, uuid, _ = value.BinaryOK()
		case "documentKey":
			c.Key = doc
		case "fullDocument":
			c.Document = doc
			c.omitted.note(omittedDocument, value)
		case "fullDocumentBeforeChange":
			c.Before = doc
			c.omitted.note(omittedBefore, value)
		case "updateDescription":
			c.Description = doc
			c.omitted.note(omittedDescription, value)
		case "splitEvent":
			c.split = doc
		case "lsid":
			c.Session = sessionOf(doc)
		case "txnNumber":
			c.Transaction, _ = value.Int64OK()
		}
	}
	if uuid == nil {
		uuid = appendTokenUUID(make([]byte, 0, uuidSize), c.Token)
	}
	c.UUID = intern(source.AppendUUID(make([]byte, 0, 2*uuidSize), uuid), previous.UUID)
	return c
}

const uuidSize = 16

// appendTokenUUID appends the collection's UUID from a token's _data, which is
// the only place that has it before MongoDB 6.0. It follows the time, three small
// numbers and the flag "not from an invalidate".
func appendTokenUUID(dst, token []byte) []byte {
	const timeEnd, latestEnd, flagAndType = 18, 48, "6E5A1004"
	at := bytes.Index(token[min(timeEnd, len(token)):min(latestEnd, len(token))], []byte(flagAndType))
	start := timeEnd + at + len(flagAndType)
	if at < 0 || len(token) < start+2*uuidSize {
		return dst
	}
	uuid, err := hex.AppendDecode(dst, token[start:start+2*uuidSize])
	if err != nil {
		return dst
	}
	return uuid
}

func parseToken(token bson.Raw) (data, typeBits []byte) {
	for name, value := range source.Fields(token) {
		switch string(name) {
		case "_data":
			data = text(value)
		case "_typeBits":
			_, typeBits, _ = value.BinaryOK()
		}
	}
	return data, typeBits
}

// sessionOf returns the id within which transactions are numbered. One that the
// server begins for a client's write has an id of its own beside the client's.
func sessionOf(lsid bson.Raw) []byte {
	_, id, internal := lsid.Lookup("txnUUID").BinaryOK()
	if !internal {
		_, id, _ = lsid.Lookup("id").BinaryOK()
	}
	return id
}

func parseNamespace(doc bson.Raw, previous Namespace) (ns Namespace) {
	for name, value := range source.Fields(doc) {
		switch string(name) {
		case "db":
			ns.Database = intern(text(value), previous.Database)
		case "coll":
			ns.Collection = intern(text(value), previous.Collection)
		}
	}
	return ns
}

// text returns the bytes of a string value, or nil.
func text(v bson.RawValue) []byte {
	if v.Type != bson.TypeString || len(v.Value) < 5 {
		return nil
	}
	return v.Value[4 : len(v.Value)-1]
}

func intern[T ~string](b []byte, likely T) T {
	if string(b) == string(likely) {
		return likely
	}
	return T(b)
}
