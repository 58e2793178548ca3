// Package changestream turns MongoDB's change stream into pages of changes that
// are ready to encode: reassembled, with their documents looked up in batches
// and shard-key changes spelled out. It keeps no position of its own.
package changestream

import (
	"bytes"
	"encoding/hex"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// change is a cdc.Change while it is resolved.
type change struct {
	cdc.Change
	// paired marks a delete that is followed by the insert of its move.
	paired bool
	// moves marks a change that may have given its document another key, and that
	// is to be spelled out as a delete and a write.
	moves bool
	// maybeOrphan marks a change that may have been made to an orphan.
	maybeOrphan bool
	omitted     omission
	// filter is that of the change's collection, or nil.
	filter *mongodb.Filter
	// split is set on a fragment of an event.
	split bson.Raw
}

// page is a cdc.Page whose changes are still events.
type page struct {
	cdc.Page
	events []change
	// replied counts the events and fragments of the server's reply, and bytes is their size.
	replied, bytes int
	// readAt is when it came, and clusterTime the latest that it told of.
	readAt      time.Time
	clusterTime cdc.Time
}

func failed(err error) page { return page{Page: cdc.Page{Err: err}} }

// parse reads an event in one pass. It borrows strings from the previous
// change, which usually has the same ones.
func parse(event bson.Raw, previous *change) change {
	c := change{Change: cdc.Change{Event: event}}
	var uuid []byte
	for name, value := range cdc.Fields(event) {
		doc, _ := value.DocumentOK()
		switch string(name) {
		case "_id":
			c.Token, c.TypeBits = parseToken(doc)
		case "operationType":
			c.Operation = intern(cdc.Text(value), previous.Operation)
		case "clusterTime":
			c.Time.T, c.Time.I, _ = value.TimestampOK()
		case "ns":
			c.Namespace = parseNamespace(doc, previous.Namespace)
		case "to":
			c.To = parseNamespace(doc, previous.To)
		case "collectionUUID":
			_, uuid, _ = value.BinaryOK()
		case "operationDescription":
			_, displaced, _ := doc.Lookup("dropTarget").BinaryOK()
			c.Displaced = cdc.UUID(mongodb.AppendUUID(nil, displaced))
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
	c.UUID = intern(mongodb.AppendUUID(make([]byte, 0, 2*uuidSize), uuid), previous.UUID)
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
	for name, value := range cdc.Fields(token) {
		switch string(name) {
		case "_data":
			data = cdc.Text(value)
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

func parseNamespace(doc bson.Raw, previous cdc.Namespace) (ns cdc.Namespace) {
	for name, value := range cdc.Fields(doc) {
		switch string(name) {
		case "db":
			ns.Database = intern(cdc.Text(value), previous.Database)
		case "coll":
			ns.Collection = intern(cdc.Text(value), previous.Collection)
		}
	}
	return ns
}

func intern[T ~string](b []byte, likely T) T {
	if string(b) == string(likely) {
		return likely
	}
	return T(b)
}
