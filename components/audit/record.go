package audit

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/store"
)

const (
	defaultCollection = "audit"
	formatVersion     = 1

	// maxNesting is the depth that MongoDB promises to store.
	maxNesting = 100
	// maxKeyBytes bounds what a record keeps beside its content, of a resume token or a document key.
	maxKeyBytes = 64 << 10

	keyID     = "trail.id"
	keyOrigin = "trail.home"
	keyGroups = "trail.groups"
	keyOrder  = "trail.order"
)

const (
	opRead    = "read"
	opInsert  = "insert"
	opUpdate  = "update"
	opReplace = "replace"
	opDelete  = "delete"
)

var trailIndex = mongo.IndexModel{Keys: bson.D{
	{Key: keyID, Value: 1}, {Key: keyOrigin, Value: 1}, {Key: keyGroups, Value: 1}, {Key: keyOrder, Value: 1},
}}

// record is what is kept of one change or control event.
type record struct {
	ID            bson.Raw       `bson:"_id"`
	FormatVersion int            `bson:"formatVersion"`
	Database      string         `bson:"database"`
	Collection    string         `bson:"collection"`
	OperationType string         `bson:"operationType"`
	Timestamp     time.Time      `bson:"timestamp"`
	ClusterTime   bson.Timestamp `bson:"clusterTime,omitempty"`
	User          string         `bson:"user"`
	Content       content        `bson:",inline"`
	// LookedUp says that fullDocument may be newer than the update.
	LookedUp bool `bson:"fullDocumentLookedUp,omitempty"`
	// Parts holds Content as one BSON document, if the record cannot.
	Parts       *store.Parts `bson:"parts,omitempty"`
	Description string       `bson:"description,omitempty"` // the body of a control event
	Trail       *trailKeys   `bson:"trail,omitempty"`       // nil for a control event
}

// content is the part of a record whose size and depth the source decides.
type content struct {
	DocumentKey       bson.Raw `bson:"documentKey,omitempty"`
	UpdateDescription bson.Raw `bson:"updateDescription,omitempty"`
	FullDocument      bson.Raw `bson:"fullDocument,omitempty"`
}

// trailKeys are the fields of trailIndex.
type trailKeys struct {
	ID     []byte   `bson:"id"`
	Origin []byte   `bson:"home"`
	Groups []string `bson:"groups"`
	Order  string   `bson:"order"`
}

// encode moves the content to parts if it is too large or too deep for a record.
func (r record) encode(ctx context.Context, coll *mongo.Collection) (bson.Raw, error) {
	if encoded := r.marshal(); fits(encoded, store.MaxInline) {
		return encoded, nil
	}
	encoded, err := bson.Marshal(r.Content)
	if err != nil {
		return nil, err
	}
	if r.Parts, err = store.WriteParts(ctx, coll, string(r.ID), encoded); err != nil {
		return nil, err
	}
	key := r.Content.DocumentKey
	r.Content = content{}
	if fits(key, maxKeyBytes) {
		r.Content.DocumentKey = key
	}
	return r.marshal(), nil
}

// marshal gives the bytes of bson.Marshal, without its reflection and copies.
func (r *record) marshal() bson.Raw {
	const usualRest = 384
	c := &r.Content
	start, doc := bsoncore.AppendDocumentStart(make([]byte, 0, len(r.ID)+len(c.DocumentKey)+len(c.UpdateDescription)+len(c.FullDocument)+usualRest))
	appendIfAny := func(name string, value bson.Raw) {
		if len(value) > 0 {
			doc = bsoncore.AppendDocumentElement(doc, name, value)
		}
	}
	doc = bsoncore.AppendDocumentElement(doc, "_id", r.ID)
	doc = bsoncore.AppendInt32Element(doc, "formatVersion", int32(r.FormatVersion))
	doc = bsoncore.AppendStringElement(doc, "database", r.Database)
	doc = bsoncore.AppendStringElement(doc, "collection", r.Collection)
	doc = bsoncore.AppendStringElement(doc, "operationType", r.OperationType)
	doc = bsoncore.AppendTimeElement(doc, "timestamp", r.Timestamp)
	if !r.ClusterTime.IsZero() {
		doc = bsoncore.AppendTimestampElement(doc, "clusterTime", r.ClusterTime.T, r.ClusterTime.I)
	}
	doc = bsoncore.AppendStringElement(doc, "user", r.User)
	appendIfAny("documentKey", c.DocumentKey)
	appendIfAny("updateDescription", c.UpdateDescription)
	appendIfAny("fullDocument", c.FullDocument)
	if r.LookedUp {
		doc = bsoncore.AppendBooleanElement(doc, "fullDocumentLookedUp", true)
	}
	doc = r.Parts.AppendTo(doc, "parts")
	if r.Description != "" {
		doc = bsoncore.AppendStringElement(doc, "description", r.Description)
	}
	if r.Trail != nil {
		doc = r.Trail.appendTo(doc)
	}
	return cdc.EndDocument(doc, start)
}

func (k *trailKeys) appendTo(doc []byte) []byte {
	start, doc := bsoncore.AppendDocumentElementStart(doc, "trail")
	doc = bsoncore.AppendBinaryElement(doc, "id", bson.TypeBinaryGeneric, k.ID)
	doc = bsoncore.AppendBinaryElement(doc, "home", bson.TypeBinaryGeneric, k.Origin)
	groups, doc := bsoncore.AppendArrayElementStart(doc, "groups")
	for i, group := range k.Groups {
		doc = bsoncore.AppendStringElement(doc, strconv.Itoa(i), group)
	}
	doc = bsoncore.AppendStringElement(cdc.EndDocument(doc, groups), "order", k.Order)
	return cdc.EndDocument(doc, start)
}

func fits(doc bson.Raw, size int) bool {
	return len(doc) <= size && !deeperThan(documentValue(doc), maxNesting-1)
}

// decodeRecord also returns how many bytes it read.
func decodeRecord(ctx context.Context, coll *mongo.Collection, stored bson.Raw) (r record, size int, err error) {
	if version, _ := stored.Lookup("formatVersion").AsInt64OK(); version > formatVersion {
		return r, 0, fmt.Errorf("a record has format version %d and this release reads up to %d: upgrade it", version, formatVersion)
	}
	if err = bson.Unmarshal(stored, &r); err != nil || r.Parts == nil {
		return r, len(stored), err
	}
	encoded, err := r.Parts.Read(ctx, coll)
	if err == nil {
		err = bson.Unmarshal(encoded, &r.Content)
	}
	return r, len(encoded), err
}

func (r *record) effectOn(field []string) effect {
	switch document := r.Content.FullDocument; r.OperationType {
	case opUpdate:
		return effectOfEdits(editsOf(r.Content.UpdateDescription), field)
	case opDelete:
		return effect{overwrites: true}
	default:
		return effect{overwrites: true, value: descend(documentValue(document), field), unknown: document == nil}
	}
}
