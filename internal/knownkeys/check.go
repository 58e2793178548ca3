package knownkeys

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// A step stays well within the 16 MB of one query.
const (
	keysPerStep  = 2000
	bytesPerStep = 4 << 20
)

// Check looks for the next keys in the source, as it is no earlier than after.
// The answer holds only until a change later than that is emitted.
func (l *Listing) Check(ctx context.Context, after cdc.Time) (all []cdc.Missing, err error) {
	step := map[cdc.Namespace][]bson.Raw{}
	for count, size := 0, 0; count < keysPerStep && size < bytesPerStep && l.Checked < l.Total; count++ {
		record, err := bson.ReadDocument(l.unread)
		if err != nil {
			return nil, fmt.Errorf("cannot read the listing back from disk: %w", err)
		}
		for name, key := range cdc.Fields(record) {
			var ns cdc.Namespace
			if err := ns.UnmarshalText(name); err != nil {
				return nil, err
			}
			step[ns] = append(step[ns], key.Value)
		}
		size += len(record)
		l.Checked++
	}
	for _, ns := range slices.SortedFunc(maps.Keys(step), cdc.Namespace.Compare) {
		coll := l.collections[ns].Collection
		missing, err := l.missing(ctx, coll, step[ns], after)
		if errors.Is(err, cdc.ErrReplaced) {
			err = fmt.Errorf("collection %q was dropped, renamed or created while its keys were checked", l.src.Name(ns))
		}
		if err != nil {
			return nil, err
		}
		all = append(all, cdc.Missing{Collection: coll, Keys: missing})
	}
	l.SeenAt, err = l.src.Now(ctx)
	return all, err
}

func (l *Listing) missing(ctx context.Context, coll *cdc.Collection, keys []bson.Raw, after bson.Timestamp) ([]bson.Raw, error) {
	held := map[string][]bson.Raw{} // by _id
	err := l.src.WithIDs(ctx, coll, keys, after, false, func(doc cdc.Document) error {
		id := cdc.ComparableID(doc)
		held[id] = append(held[id], slices.Clone(doc))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("cannot check the keys of collection %q: %w", l.src.Name(coll.Namespace), err)
	}
	var missing []bson.Raw
	for _, key := range keys {
		twins := held[cdc.ComparableID(key)]
		switch {
		case slices.ContainsFunc(twins, func(doc bson.Raw) bool { return cdc.HasKey(doc, key) }):
		case slices.ContainsFunc(twins, func(doc bson.Raw) bool { return differsInType(doc, key) }):
			return nil, fmt.Errorf("key %v has a shard key of other types than the document with its _id in collection %q: %s", key, l.src.Name(coll.Namespace), cure)
		case bytes.Contains(key, []byte(string(utf8.RuneError))):
			// A stored key that is not UTF-8 is emitted with this character in it.
			l.log.Errorf("gap_repair.known_keys: key %v of collection %q has U+FFFD in it and cannot be checked, so it is not deleted", key, l.src.Name(coll.Namespace))
		default:
			missing = append(missing, key)
		}
	}
	return missing, nil
}

// differsInType reports whether a key may stand for doc although a value differs.
// A table, for one, lists null for a field that the document lacks.
func differsInType(doc, key bson.Raw) bool {
	for name, listed := range cdc.Fields(key) {
		stored, err := doc.LookupErr(strings.Split(string(name), ".")...)
		absent, null := err != nil, listed.Type == bson.TypeNull
		if absent && null || !absent && !null && stored.Type != bson.TypeNull && formOf(stored).shape != formOf(listed).shape {
			return true
		}
	}
	return false
}
