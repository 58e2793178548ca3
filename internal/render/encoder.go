// Package render gives changes, copied documents and control events the bodies
// and metadata that users see. It is where excluded fields are removed and
// schemas are widened; it knows nothing of delivery.
package render

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash/maphash"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/schema"
)

// overhead stands for the memory that a message takes beside its bytes.
const overhead = 512

// Options says what messages hold.
type Options struct {
	Mode cdc.DocumentMode
	// FullDocument is set in every mode, to what that mode implies.
	FullDocument cdc.FullDocument
	// BSON makes bodies BSON. JSON is then Canonical, and serves the metadata.
	BSON       bool
	JSON       extjson.Mode
	Exclusions exclude.ByCollection
	Maps       cdc.PerCollection[*schema.Maps]
}

// Encoder writes into buffers that it reuses, so a run of messages costs a few
// allocations however long it is. It is not safe for concurrent use.
type Encoder struct {
	opts    Options
	schemas *schema.Set
	seed    maphash.Seed
	aliases cdc.Aliases

	// excluded and tracker belong to the collection last encoded.
	collection *cdc.Collection
	uuid       cdc.UUID
	excluded   *exclude.Paths
	tracker    *schema.Tracker
	// combined keeps the paths of a collection with several names or a shard key, by those.
	combined map[string]*exclude.Paths
	// kind is that of the last message, which had this reason.
	kind   *cdc.Kind
	reason cdc.Reason

	drafts       []draft
	bodies, text []byte
	key, hashed  []byte
	// built is a body before it is encoded, and filtered holds one item's documents without their excluded fields.
	built, filtered []byte
}

// draft is a message whose bytes are still in the encoder's buffers. The
// offsets say where each part ends; each begins where the one before it ends.
type draft struct {
	cdc.Message
	bodyEnd                                                                 int
	timeEnd, idEnd, keyEnd, resumeEnd, transactionEnd, beforeEnd, rawKeyEnd int
}

// NewEncoder returns an encoder that widens the given schemas.
func NewEncoder(opts Options, schemas *schema.Set) *Encoder {
	return &Encoder{opts: opts, schemas: schemas, seed: maphash.MakeSeed(), combined: map[string]*exclude.Paths{}}
}

// Encode returns a message for each of the first items, until they have reached
// limit bytes, and about how much memory they take.
func (e *Encoder) Encode(content cdc.Content, limit int) (messages []cdc.Message, size int, err error) {
	e.drafts, e.bodies, e.text = e.drafts[:0], e.bodies[:0], e.text[:0]
	e.aliases, e.collection = content.Aliases, nil
	if len(content.Reads) > 0 {
		e.sample(content.Origin, content.Reads)
	}
	for i := 0; i < content.Len() && (i == 0 || e.size() < limit) && err == nil; i++ {
		e.filtered = e.filtered[:0]
		switch {
		case content.Control != nil:
			err = e.control(content.Control)
		case len(content.Reads) > 0:
			err = e.read(content.Origin, content.Reads[i])
		case len(content.Deletes) > 0:
			err = blame(e.copied(content.Origin, string(cdc.Delete), content.Deletes[i], nil, nil), content.Origin.Collection, content.Deletes[i])
		default:
			c := &content.Changes[i]
			err = blame(e.change(*c), c.Collection, c.Key)
		}
	}
	if err != nil {
		return nil, 0, err
	}
	return e.messages(), e.size(), nil
}

func (e *Encoder) size() int { return len(e.bodies) + len(e.text) + overhead*len(e.drafts) }

func (e *Encoder) messages() []cdc.Message {
	bodies, text := bytes.Clone(e.bodies), string(e.text)
	bodyAt, textAt := 0, 0
	upTo := func(end int) string {
		part := text[textAt:end]
		textAt = end
		return part
	}
	messages := make([]cdc.Message, len(e.drafts))
	for i := range e.drafts {
		d, m := &e.drafts[i], &messages[i]
		*m = d.Message
		m.Body, bodyAt = bodies[bodyAt:d.bodyEnd:d.bodyEnd], d.bodyEnd
		m.Time, m.EventID, m.Key = upTo(d.timeEnd), upTo(d.idEnd), upTo(d.keyEnd)
		m.Resume, m.Transaction, m.Before = upTo(d.resumeEnd), upTo(d.transactionEnd), upTo(d.beforeEnd)
		m.RawKey = upTo(d.rawKeyEnd)
	}
	return messages
}

// parts is what a message's metadata is made from.
type parts struct {
	operation string
	namespace cdc.Namespace
	reason    cdc.Reason
	schema    *cdc.Schema
	time      bson.Timestamp
	id        eventID
	resume    []byte

	key, before          bson.Raw
	session              []byte
	transaction          int64
	whole, missing, adds bool
}

// finish adds a message whose body has just been appended to e.bodies.
func (e *Encoder) finish(p *parts) (err error) {
	d := draft{bodyEnd: len(e.bodies), Message: cdc.Message{Kind: e.kindOf(p), Whole: p.whole, Missing: p.missing}}
	e.text = cdc.OperationTime(p.time).AppendTo(e.text)
	d.timeEnd = len(e.text)
	e.text = p.id.appendTo(e.text)
	d.idEnd = len(e.text)
	if p.key != nil {
		// By the value of _id, so that a change of its type or of the shard key stays in order too.
		e.hashed = append(append(e.hashed[:0], p.namespace.Database...), 0)
		e.hashed = cdc.AppendComparable(append(append(e.hashed, p.namespace.Collection...), 0), cdc.ID(p.key))
		d.Document, d.Row = maphash.Bytes(e.seed, e.hashed), maphash.Bytes(e.seed, p.key)
		if e.text, err = extjson.AppendDocument(e.text, p.key, extjson.Canonical); err != nil {
			return err
		}
	}
	d.keyEnd = len(e.text)
	e.text = append(e.text, p.resume...)
	d.resumeEnd = len(e.text)
	if p.session != nil {
		e.text = strconv.AppendInt(append(base64.RawURLEncoding.AppendEncode(e.text, p.session), ':'), p.transaction, 10)
	}
	d.transactionEnd = len(e.text)
	if p.before != nil {
		if e.text, err = extjson.AppendDocument(e.text, p.before, e.opts.JSON); err != nil {
			return err
		}
	}
	d.beforeEnd = len(e.text)
	if !p.missing && p.operation != string(cdc.Delete) {
		e.text, d.Adds = append(e.text, p.key...), p.adds
	}
	d.rawKeyEnd = len(e.text)
	e.drafts = append(e.drafts, d)
	return nil
}

func (e *Encoder) kindOf(p *parts) *cdc.Kind {
	if k := e.kind; k != nil && k.Operation == p.operation && k.Namespace == p.namespace && e.reason == p.reason && k.Schema == p.schema {
		return k
	}
	metadata := append(make([]cdc.Metadatum, 0, 4), cdc.Metadatum{Key: "operation", Value: p.operation}, cdc.Metadatum{Key: "database", Value: p.namespace.Database})
	if p.namespace.Collection != "" {
		metadata = append(metadata, cdc.Metadatum{Key: "collection", Value: p.namespace.Collection})
	}
	if p.reason != "" {
		metadata = append(metadata, cdc.Metadatum{Key: "snapshot_reason", Value: string(p.reason)})
	}
	e.kind, e.reason = &cdc.Kind{Operation: p.operation, Namespace: p.namespace, Metadata: metadata, Schema: p.schema}, p.reason
	return e.kind
}

// turnTo prepares for a message of a collection. uuid says which one had the name then.
func (e *Encoder) turnTo(coll *cdc.Collection, uuid cdc.UUID) {
	if coll == e.collection && uuid == e.uuid {
		return
	}
	e.collection, e.uuid, e.tracker = coll, uuid, e.schemas.Collection(coll.Namespace)
	names := e.aliases.Names(coll.Namespace, uuid)
	e.excluded = e.opts.Exclusions.Of(names[0])
	if len(names) > 1 || e.excluded != nil && coll.ShardKey != nil {
		key := strings.Join(names, "\x00") + "\x00\x00" + strings.Join(coll.ShardKey, "\x00")
		if e.combined[key] == nil {
			e.combined[key] = e.opts.Exclusions.Of(names...).Keeping(coll.ShardKey)
		}
		e.excluded = e.combined[key]
	}
	e.tracker.Declare(schema.Declaration{Validator: coll.Validator, ShardKey: coll.ShardKey, Excluded: e.excluded, Maps: e.opts.Maps.Of(coll.Collection)})
}

// admit removes the excluded fields of a document, which may be nil, and widens
// its collection's schema to fit the rest.
func (e *Encoder) admit(doc bson.Raw) (bson.Raw, error) {
	if doc == nil {
		return nil, nil
	}
	doc, err := e.excluded.DocumentIn(&e.filtered, doc)
	if err == nil {
		e.tracker.Observe(doc)
	}
	return doc, err
}

// blame names the document that could not be encoded.
func blame(err error, coll *cdc.Collection, key bson.Raw) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot encode document %v of collection %q: %w", key, coll.Collection, err)
}

// eventID is the first 128 bits of a SHA-256. Users store these to skip
// duplicates, so what goes into one must never change.
type eventID [16]byte

func newEventID(identity []byte) eventID {
	sum := sha256.Sum256(identity)
	return eventID(sum[:16])
}

func (id eventID) appendTo(dst []byte) []byte { return base64.RawURLEncoding.AppendEncode(dst, id[:]) }
