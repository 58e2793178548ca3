package verify

import (
	"context"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/replica"
)

// identities holds the _id of each key that has one.
type identities map[string]bson.RawValue

// lookUp passes to use, in pages, the row that each key should now have, and a
// time that it is at least as new as.
func (k *check) lookUp(ctx context.Context, keys []string, use func(*cdc.Collection, []replica.Row, replica.Time) error) (identities, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	now, err := k.src.Now(ctx)
	if err != nil {
		return nil, err
	}
	absent := make(map[string]bool, len(keys))
	for _, key := range keys {
		absent[key] = true
	}
	ids, err := k.identify(ctx, absent, now)
	if err != nil {
		return nil, err
	}
	for _, coll := range k.sources {
		for _, some := range ids.inGroups() {
			err := k.read(ctx, coll, mongodb.Query{After: now, Filter: mongodb.AnyID(some)}, func(docs []bson.Raw) error {
				rows, err := k.rows(coll, docs)
				if err != nil {
					return err
				}
				// An _id also finds the documents that have it under another key.
				rows = slices.DeleteFunc(rows, func(row replica.Row) bool { return !absent[row.Key] })
				for _, row := range rows {
					delete(absent, row.Key)
				}
				return use(coll, rows, replica.TimeOf(now))
			})
			if err != nil {
				return nil, err
			}
		}
	}
	for some := range slices.Chunk(slices.Sorted(maps.Keys(absent)), pageDocuments) {
		rows := make([]replica.Row, len(some))
		for i, key := range some {
			rows[i].Key = key
		}
		if err := use(k.sources[0], rows, replica.TimeOf(now)); err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// identify finds the _ids of keys. One that the destination has shortened can
// only be found by listing the source's keys, which is slow, and rare.
func (k *check) identify(ctx context.Context, keys map[string]bool, after cdc.Time) (identities, error) {
	ids := identities{}
	for text := range keys {
		var key bson.Raw
		if bson.UnmarshalExtJSON([]byte(text), true, &key) == nil && cdc.CanBeID(cdc.ID(key)) {
			ids[text] = cdc.ID(key)
		}
	}
	for _, coll := range k.sources {
		if len(ids) == len(keys) {
			break
		}
		err := k.read(ctx, coll, mongodb.Query{After: after, Options: replica.KeysOnly(coll)}, func(docs []bson.Raw) error {
			for _, doc := range docs {
				key, err := replica.KeyOf(coll, doc)
				if err != nil {
					return err
				}
				if key = k.destination.StoredKey(key); keys[key] {
					ids[key] = cdc.ID(slices.Clone(doc))
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return ids, nil
}

// inGroups splits the _ids into lists that fit in a query.
func (ids identities) inGroups() (groups [][]bson.RawValue) {
	size := 0
	for _, id := range ids {
		if size += len(id.Value); len(groups) == 0 || size > pageBytes {
			groups, size = append(groups, nil), len(id.Value)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], id)
	}
	return groups
}
