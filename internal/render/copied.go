package render

import (
	"encoding/binary"
	"slices"

	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

const opRead = "read"

// sample shows the schema what a copy will hold, before its first message: the
// collection's sample, and the first page.
func (e *Encoder) sample(from *cdc.Origin, page []bson.Raw) {
	e.turnTo(from.Collection, from.Collection.UUID)
	e.tracker.Sample(from.Started, func(yield func(bson.Raw) bool) {
		// One that came twice would make its names look less like data.
		seen := map[string]bool{}
		for _, doc := range slices.Concat(from.Collection.Sample, page) {
			id := string(cdc.ID(doc).Value)
			e.filtered = e.filtered[:0]
			// A document that fails is reported when its message is due.
			doc, err := e.excluded.DocumentIn(&e.filtered, doc)
			if err == nil && !seen[id] && !yield(doc) {
				return
			}
			seen[id] = true
		}
	})
}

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
		operation: operation, namespace: from.Collection.Namespace, reason: from.Reason, schema: e.tracker.Current(),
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
