package snapshot

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const mostSampled, mostSampleBytes = 1000, 2 << 20

var onlyID = bson.D{{Key: "_id", Value: 1}}

// Sample returns documents from all over a collection, from which to learn its
// schema: at most 1,000, and at most pageBytes or 2 MiB beside the last of them.
// If one page will hold the whole collection it reads nothing, as that page can serve.
func Sample(ctx context.Context, src *mongodb.Source, coll *cdc.Collection, stats mongodb.Stats, ranges, pageBytes int) ([]bson.Raw, error) {
	limit := min(pageBytes, mostSampleBytes)
	count := min(mostSampled, max(1, limit/max(1, int(stats.Average))))
	if ranges == 1 && stats.Count > 0 && stats.Count <= int64(min(count, src.BatchSize)) {
		return nil, nil
	}
	docs, err := sample(ctx, src, coll, count, limit)
	if err != nil && !errors.Is(err, cdc.ErrReplaced) { // the copy will find that too, and begin again
		return nil, fmt.Errorf("cannot sample collection %q: %w", src.Name(coll.Namespace), err)
	}
	return docs, nil
}

// sample picks _ids first, and reads their documents as any others are read. So
// the collection's filter applies, and a rare match costs no scan.
func sample(ctx context.Context, src *mongodb.Source, coll *cdc.Collection, count, limit int) ([]bson.Raw, error) {
	keys := collector{limit: limit}
	newest := count / 10
	err := randomKeys(ctx, src, coll.Namespace, count-newest, &keys)
	if err == nil && newest > 0 && len(keys.docs) == count-newest {
		// A field that was added lately is rare in the whole, and common at the end of the index.
		last := options.Find().SetSort(bson.D{{Key: "_id", Value: -1}}).SetProjection(onlyID).SetLimit(int64(newest))
		err = src.Find(ctx, mongodb.Query{Namespace: coll.Namespace, After: coll.SeenAt, Options: last, Unfiltered: true}, keys.reader(ctx))
	}
	if err != nil || len(keys.docs) == 0 {
		return nil, err
	}
	ids := make([]bson.RawValue, len(keys.docs))
	for i, key := range keys.docs {
		ids[i] = cdc.ID(key)
	}
	found := collector{limit: limit}
	opts := options.Find().SetLimit(int64(count)).SetBatchSize(int32(count))
	err = src.FindIn(ctx, coll.UUID, mongodb.Query{Namespace: coll.Namespace, After: coll.SeenAt, Filter: mongodb.AnyID(ids), Options: opts}, found.reader(ctx))
	return found.docs, err
}

func randomKeys(ctx context.Context, src *mongodb.Source, ns cdc.Namespace, count int, keys *collector) error {
	cursor, err := src.DatabaseOf(ns).Collection(ns.Collection).Aggregate(ctx, mongo.Pipeline{
		{{Key: "$sample", Value: bson.D{{Key: "size", Value: count}}}},
		{{Key: "$project", Value: onlyID}},
	}, options.Aggregate().SetAllowDiskUse(true).SetBatchSize(int32(count)+1))
	if err != nil {
		return src.Explain(err)
	}
	defer mongodb.Release(ctx, cursor.Close)
	return keys.reader(ctx)(cursor)
}

// collector keeps documents until they have reached limit bytes.
type collector struct {
	limit int
	slab  mongodb.Slab
	docs  []bson.Raw
}

func (c *collector) reader(ctx context.Context) func(*mongo.Cursor) error {
	return func(cursor *mongo.Cursor) error {
		for c.slab.Bytes < c.limit && cursor.Next(ctx) {
			c.docs = append(c.docs, c.slab.Keep(cursor.Current))
		}
		return cursor.Err()
	}
}
