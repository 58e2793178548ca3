package render

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/source"
)

const opRead = "read"

// Origin says which copy emits a message.
type Origin struct {
	Collection *source.Collection
	Reason     checkpoint.Reason
	Backfill   string
	// Started tells this copy from others of the collection.
	Started bson.Timestamp
	// After is a cluster time that what was read is at least as new as.
	After bson.Timestamp
}

// Read adds the message for a copied document.
func (e *Encoder) Read(from *Origin, doc bson.Raw) error {
	e.key = from.Collection.AppendKey(e.key[:0], doc)
	keyEnd := len(e.key)
	e.key = source.AppendIDKey(e.key, source.ID(doc))
	key, bound := e.key[:keyEnd], e.key[keyEnd:]
	return blame(e.copied(from, opRead, key, doc, bound), from.Collection, key)
}

// Gone adds the delete of a key that a repair found missing from the source.
func (e *Encoder) Gone(from *Origin, key bson.Raw) error {
	return blame(e.copied(from, string(changestream.Delete), key, nil, nil), from.Collection, key)
}

func (e *Encoder) copied(from *Origin, operation string, key, doc bson.Raw, resume []byte) error {
	doc, err := e.admit(from.Collection, doc)
	if err != nil {
		return err
	}
	p := parts{
		operation: operation, collection: from.Collection.Name, reason: from.Reason, schema: e.tracker.Value(),
		time: from.After, key: key, resume: resume, whole: !from.Collection.MayHaveTwins(),
	}
	e.hashed = append(e.appendCopyIdentity(e.hashed[:0], from, operation), key...)
	p.id = newEventID(binary.BigEndian.AppendUint64(e.hashed, xxhash.Sum64(doc)))

	switch {
	case e.conf.DocumentMode == config.ChangeEvent:
		err = e.appendOwnEvent(&p, doc)
	case doc != nil:
		err = e.appendDocument(doc)
	default:
		err = e.appendDocument(key)
	}
	if err != nil {
		return err
	}
	return e.finish(&p)
}

func (e *Encoder) appendCopyIdentity(dst []byte, from *Origin, operation string) []byte {
	for _, text := range [...]string{operation, e.conf.Scope.Database, from.Collection.Name, from.Backfill} {
		dst = append(append(dst, text...), 0)
	}
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, from.Started.T), from.Started.I)
}

// appendOwnEvent writes a read or a derived change in the shape of a change event.
// It has no resume token, so its event id stands in.
func (e *Encoder) appendOwnEvent(p *parts, doc bson.Raw) error {
	e.bodies = p.id.appendTo(append(e.bodies, `{"_id":{"_data":"`...))
	e.bodies = extjson.AppendString(append(e.bodies, `"},"operationType":`...), p.operation)
	e.bodies = extjson.AppendString(append(e.bodies, `,"ns":{"db":`...), e.conf.Scope.Database)
	e.bodies = extjson.AppendString(append(e.bodies, `,"coll":`...), p.collection)
	stamp := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(e.hashed[:0], p.time.I), p.time.T)
	err := e.appendMember(`},"clusterTime":`, bson.RawValue{Type: bson.TypeTimestamp, Value: stamp})
	if err == nil {
		err = e.appendMember(`,"documentKey":`, embedded(p.key))
	}
	if err == nil && doc != nil {
		err = e.appendMember(`,"fullDocument":`, embedded(doc))
	}
	e.bodies = append(e.bodies, '}')
	return err
}
