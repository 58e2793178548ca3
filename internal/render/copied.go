package render

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

const opRead = "read"

// read adds the message for a copied document.
func (e *Encoder) read(from *cdc.Origin, doc bson.Raw) error {
	e.key = from.Collection.AppendKey(e.key[:0], doc)
	keyEnd := len(e.key)
	e.key = cdc.AppendIDKey(e.key, cdc.ID(doc))
	key, bound := e.key[:keyEnd], e.key[keyEnd:]
	return blame(e.copied(from, opRead, key, doc, bound), from.Collection, key)
}

func (e *Encoder) copied(from *cdc.Origin, operation string, key, doc bson.Raw, resume []byte) error {
	e.turnTo(from.Collection, from.Collection.UUID)
	doc, err := e.admit(doc)
	if err != nil {
		return err
	}
	p := parts{
		operation: operation, namespace: from.Collection.Namespace, reason: from.Reason, schema: e.tracker.Value(),
		time: from.After, key: key, resume: resume, whole: !from.Collection.MayHaveTwins(), adds: true,
	}
	e.hashed = append(e.appendCopyIdentity(e.hashed[:0], from, operation), key...)
	p.id = newEventID(binary.BigEndian.AppendUint64(e.hashed, xxhash.Sum64(doc)))

	switch {
	case e.opts.Mode == cdc.ChangeEvent:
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

func (e *Encoder) appendCopyIdentity(dst []byte, from *cdc.Origin, operation string) []byte {
	for _, text := range [...]string{operation, from.Collection.Database, from.Collection.Collection, from.Backfill} {
		dst = append(append(dst, text...), 0)
	}
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, from.Started.T), from.Started.I)
}
