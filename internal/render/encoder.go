package render

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash/maphash"
	"reflect"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/source"
	"github.com/mongocdc/mongocdc/schema"
)

// overhead stands for the memory that a message takes beside its bytes.
const overhead = 512

// Encoder collects messages until they are flushed. It writes into buffers that
// it reuses, so a flush costs a few allocations however many messages it has.
// It is not safe for concurrent use. After an error it must be reset.
type Encoder struct {
	conf    *config.Config
	schemas *schema.Set
	seed    maphash.Seed

	// tracker belongs to collection, the one last encoded.
	collection *source.Collection
	tracker    *schema.Tracker
	shared     *shared

	drafts       []draft
	bodies, text []byte
	key, hashed  []byte
}

// draft is a message whose bytes are still in the encoder's buffers. The
// offsets say where each part ends; each begins where the one before it ends.
type draft struct {
	Message
	bodyEnd                                                      int
	timeEnd, idEnd, keyEnd, resumeEnd, transactionEnd, beforeEnd int
}

// NewEncoder returns an encoder that widens the given schemas.
func NewEncoder(conf *config.Config, schemas *schema.Set) *Encoder {
	return &Encoder{conf: conf, schemas: schemas, seed: maphash.MakeSeed()}
}

// Size returns about how much memory the collected messages will take.
func (e *Encoder) Size() int { return len(e.bodies) + len(e.text) + overhead*len(e.drafts) }

// Reset drops the collected messages.
func (e *Encoder) Reset() { e.drafts, e.bodies, e.text = e.drafts[:0], e.bodies[:0], e.text[:0] }

// Flush returns the collected messages and their size.
func (e *Encoder) Flush() (messages []Message, size int) {
	defer e.Reset()
	bodies, text := bytes.Clone(e.bodies), string(e.text)
	bodyAt, textAt := 0, 0
	upTo := func(end int) string {
		part := text[textAt:end]
		textAt = end
		return part
	}
	messages = make([]Message, len(e.drafts))
	for i := range e.drafts {
		d, m := &e.drafts[i], &messages[i]
		*m = d.Message
		m.body, bodyAt = bodies[bodyAt:d.bodyEnd:d.bodyEnd], d.bodyEnd
		m.time, m.EventID, m.key = upTo(d.timeEnd), upTo(d.idEnd), upTo(d.keyEnd)
		m.Resume, m.transaction, m.before = upTo(d.resumeEnd), upTo(d.transactionEnd), upTo(d.beforeEnd)
	}
	return messages, e.Size()
}

// parts is what a message's metadata is made from.
type parts struct {
	operation  string
	collection string
	reason     checkpoint.Reason
	schema     any
	time       bson.Timestamp
	id         eventID
	resume     []byte

	key, before    bson.Raw
	session        []byte
	transaction    int64
	whole, missing bool
}

// finish adds a message whose body has just been appended to e.bodies.
func (e *Encoder) finish(p *parts) (err error) {
	d := draft{bodyEnd: len(e.bodies), Message: Message{
		Operation: p.operation, Collection: p.collection, Whole: p.whole, missing: p.missing, shared: e.share(p),
	}}
	e.text = appendTime(e.text, p.time)
	d.timeEnd = len(e.text)
	e.text = p.id.appendTo(e.text)
	d.idEnd = len(e.text)
	if p.key != nil {
		// By the value of _id, so that a change of its type or of the shard key stays in order too.
		e.hashed = source.AppendComparable(append(append(e.hashed[:0], p.collection...), 0), source.ID(p.key))
		d.Document, d.Key = maphash.Bytes(e.seed, e.hashed), maphash.Bytes(e.seed, p.key)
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
		if e.text, err = extjson.AppendDocument(e.text, p.before, e.conf.JSONMode); err != nil {
			return err
		}
	}
	d.beforeEnd = len(e.text)
	e.drafts = append(e.drafts, d)
	return nil
}

func (e *Encoder) share(p *parts) *shared {
	same := func(boxed any, text string) bool {
		was, _ := boxed.(string)
		return was == text
	}
	box := func(text string) any {
		if text == "" {
			return nil
		}
		return text
	}
	s := e.shared
	if s == nil || !same(s.operation, p.operation) || !same(s.collection, p.collection) || !same(s.reason, string(p.reason)) || !sameSchema(s.schema, p.schema) {
		e.shared = &shared{box(p.operation), e.conf.Scope.Database, box(p.collection), box(string(p.reason)), p.schema}
	}
	return e.shared
}

// sameSchema compares by identity: a tracker keeps one value until it widens.
func sameSchema(a, b any) bool {
	return a == nil && b == nil || a != nil && b != nil && reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}

// admit removes the excluded fields of a document, which may be nil, and widens
// its collection's schema to fit the rest.
func (e *Encoder) admit(coll *source.Collection, doc bson.Raw) (bson.Raw, error) {
	if coll != e.collection {
		e.collection, e.tracker = coll, e.schemas.Collection(coll.Name)
		e.tracker.Declare(coll.Validator, coll.Excluded)
	}
	if doc == nil {
		return nil, nil
	}
	doc, err := coll.Excluded.Document(doc)
	if err == nil {
		e.tracker.Observe(doc)
	}
	return doc, err
}

// blame names the document that could not be encoded.
func blame(err error, coll *source.Collection, key bson.Raw) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot encode document %v of collection %q: %w", key, coll.Name, err)
}

func appendTime(dst []byte, t bson.Timestamp) []byte {
	dst = strconv.AppendUint(append(dst, `{"$timestamp":{"t":`...), uint64(t.T), 10)
	dst = strconv.AppendUint(append(dst, `,"i":`...), uint64(t.I), 10)
	return append(dst, "}}"...)
}

// eventID is the first 128 bits of a SHA-256. Users store these to skip
// duplicates, so what goes into one must never change.
type eventID [16]byte

func newEventID(identity []byte) eventID {
	sum := sha256.Sum256(identity)
	return eventID(sum[:16])
}

func (id eventID) appendTo(dst []byte) []byte { return base64.RawURLEncoding.AppendEncode(dst, id[:]) }
