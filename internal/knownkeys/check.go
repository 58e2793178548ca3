package knownkeys

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/source"
)

// A step stays well within the 16 MB of one query.
const (
	keysPerStep  = 2000
	bytesPerStep = 4 << 20
)

// Missing is the keys of one collection that the source no longer has.
type Missing struct {
	Collection *source.Collection
	Keys       []bson.Raw
}

// Done reports whether every key has been checked.
func (l *Listing) Done() bool { return l.Checked == l.Total }

// Check looks for the next keys in the source, as it is no earlier than after.
// The answer holds only until a change later than that is emitted. lostInGap
// says of a collection that does not exist whether it went in the gap.
func (l *Listing) Check(ctx context.Context, after bson.Timestamp, lostInGap func(collection string) bool) ([]Missing, error) {
	step := map[string][]bson.Raw{}
	for count, size := 0, 0; count < keysPerStep && size < bytesPerStep && !l.Done(); count++ {
		record, err := bson.ReadDocument(l.unread)
		if err != nil {
			return nil, fmt.Errorf("cannot read the listing back from disk: %w", err)
		}
		for name, key := range source.Fields(record) {
			step[string(name)] = append(step[string(name)], key.Value)
		}
		size += len(record)
		l.Checked++
	}
	var all []Missing
	for name, keys := range step {
		of := l.collections[name]
		coll := of.Collection
		if !coll.Exists() && !lostInGap(name) {
			if !of.spared {
				l.log.Warnf("gap_repair.known_keys lists collection %q, which does not exist and did not go in the gap; its keys are not deleted", name)
			}
			of.spared = true
			continue
		}
		missing, err := l.missing(ctx, coll, keys, after)
		if err == nil && len(missing) > 0 {
			err = l.checkSame(ctx, coll)
		}
		if err != nil {
			return nil, err
		}
		l.Gone += int64(len(missing))
		all = append(all, Missing{coll, missing})
	}
	return all, nil
}

// checkSame refuses an answer from a collection other than the one that was
// vetted. A query by name finds nothing once that is dropped or renamed.
func (l *Listing) checkSame(ctx context.Context, vetted *source.Collection) error {
	current, err := l.src.Refresh(ctx, vetted.Name)
	if err == nil && current.UUID != vetted.UUID {
		return fmt.Errorf("collection %q was dropped, renamed or created while its keys were checked", vetted.Name)
	}
	return err
}

func (l *Listing) missing(ctx context.Context, coll *source.Collection, keys []bson.Raw, after bson.Timestamp) ([]bson.Raw, error) {
	held, err := l.held(ctx, coll, keys, after)
	if err != nil {
		return nil, fmt.Errorf("cannot check the keys of collection %q: %w", coll.Name, err)
	}
	var missing []bson.Raw
	for _, key := range keys {
		twins := held[comparableID(key)]
		switch {
		case slices.ContainsFunc(twins, func(doc bson.Raw) bool { return source.HasKey(doc, key) }):
		case slices.ContainsFunc(twins, func(doc bson.Raw) bool { return differsInType(doc, key) }):
			return nil, fmt.Errorf("key %v has a shard key of other types than the document with its _id in collection %q: %s", key, coll.Name, cure)
		case bytes.Contains(key, []byte(string(utf8.RuneError))):
			// A stored key that is not UTF-8 is emitted with this character in it.
			l.log.Errorf("gap_repair.known_keys: key %v of collection %q has U+FFFD in it and cannot be checked, so it is not deleted", key, coll.Name)
		default:
			missing = append(missing, key)
		}
	}
	return missing, nil
}

// held returns the key fields of the documents that have one of the keys' _ids.
func (l *Listing) held(ctx context.Context, coll *source.Collection, keys []bson.Raw, after bson.Timestamp) (map[string][]bson.Raw, error) {
	ids := make([]bson.RawValue, len(keys))
	for i, key := range keys {
		ids[i] = source.ID(key)
	}
	projection := bson.M{}
	for _, field := range coll.KeyFields() {
		top, _, _ := strings.Cut(field, ".")
		projection[top] = 1
	}
	held := map[string][]bson.Raw{}
	opts := options.Find().SetProjection(projection).SetBatchSize(keysPerStep + 1)
	err := l.src.Find(ctx, source.Query{Collection: coll.Name, After: after, Filter: source.AnyID(ids), Options: opts}, func(cursor *mongo.Cursor) error {
		for cursor.Next(ctx) {
			id := comparableID(cursor.Current)
			held[id] = append(held[id], slices.Clone(cursor.Current))
		}
		return nil
	})
	return held, err
}

func comparableID(doc bson.Raw) string { return string(source.AppendComparable(nil, source.ID(doc))) }

// differsInType reports whether a key may stand for doc although a value differs.
// A table, for one, lists null for a field that the document lacks.
func differsInType(doc, key bson.Raw) bool {
	for name, listed := range source.Fields(key) {
		stored, err := doc.LookupErr(strings.Split(string(name), ".")...)
		absent, null := err != nil, listed.Type == bson.TypeNull
		if absent && null || !absent && !null && stored.Type != bson.TypeNull && formOf(stored).shape != formOf(listed).shape {
			return true
		}
	}
	return false
}
