// Package snapshot cuts collections into ranges of the _id index and reads
// them in pages. When a range is read, and what is remembered of it, is left to
// its caller.
package snapshot

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const samplesPerRange = 100

var idIndex = bson.D{{Key: "_id", Value: 1}}

// Cut divides a collection into at most parts ranges of about the same size, which
// together cover every possible _id.
func Cut(ctx context.Context, src *mongodb.Source, ns cdc.Namespace, stats mongodb.Stats, parts int, autoBucket bool) ([]cdc.Range, error) {
	var points []bson.RawValue
	if parts > 1 && !autoBucket && hasPlainIDIndex(ctx, src, ns) {
		points = splitVector(ctx, src, ns, stats, parts)
	}
	if len(points) < parts-1 {
		var err error
		if points, err = bucketAuto(ctx, src, ns, parts); err != nil {
			return nil, src.Explain(fmt.Errorf("cannot cut collection %q into ranges: %w", src.Name(ns), err))
		}
	}
	// The server refuses an empty range, and these are the ends of the index.
	points = slices.DeleteFunc(points, func(v bson.RawValue) bool { return v.Type == bson.TypeMinKey || v.Type == bson.TypeMaxKey })

	ranges := []cdc.Range{{}}
	for _, point := range slices.CompactFunc(points, cdc.SameValue) {
		bound := cdc.AppendIDKey(nil, point)
		ranges[len(ranges)-1].To = bound
		ranges = append(ranges, cdc.Range{From: bound})
	}
	return ranges, nil
}

// hasPlainIDIndex reports whether a collection is known to be neither clustered
// nor collated. Only then is splitVector safe: it does not honour a collation,
// and on a collection that is both it aborts the server (seen on 8.0.23).
func hasPlainIDIndex(ctx context.Context, src *mongodb.Source, ns cdc.Namespace) bool {
	var reply bson.Raw
	absent := bson.D{{Key: "$exists", Value: false}}
	err := src.Command(ctx, ns.Database, bson.D{
		{Key: "listCollections", Value: 1},
		{Key: "filter", Value: bson.D{{Key: "name", Value: ns.Collection}, {Key: "options.clusteredIndex", Value: absent}, {Key: "options.collation", Value: absent}}},
	}, &reply)
	return err == nil && !reply.Lookup("cursor", "firstBatch", "0").IsZero()
}

// splitVector returns parts-1 cut points, or none if the collection is too small
// or the server refuses, as it does to the read role and through mongos.
func splitVector(ctx context.Context, src *mongodb.Source, ns cdc.Namespace, stats mongodb.Stats, parts int) []bson.RawValue {
	// The server cuts at half the chunk size, which it takes from 1 MB to 1 GB.
	chunk := min(max(int64(stats.Average*float64(stats.Count))/int64(parts), 1<<20), 1<<30)
	var reply struct {
		Keys []bson.Raw `bson:"splitKeys"`
	}
	err := src.Command(ctx, ns.Database, bson.D{
		{Key: "splitVector", Value: ns.String()},
		{Key: "keyPattern", Value: idIndex},
		{Key: "maxChunkSizeBytes", Value: chunk},
	}, &reply)
	if err != nil || len(reply.Keys) < parts-1 {
		return nil
	}
	points := make([]bson.RawValue, parts-1)
	for i := range points {
		points[i] = cdc.ID(reply.Keys[(i+1)*(len(reply.Keys)+1)/parts-1])
	}
	return points
}

// bucketAuto cuts a sample, since over a whole collection the stage would read
// all of it before the first message.
func bucketAuto(ctx context.Context, src *mongodb.Source, ns cdc.Namespace, parts int) ([]bson.RawValue, error) {
	cursor, err := src.DatabaseOf(ns).Collection(ns.Collection).Aggregate(ctx, mongo.Pipeline{
		{{Key: "$sample", Value: bson.D{{Key: "size", Value: parts * samplesPerRange}}}},
		{{Key: "$bucketAuto", Value: bson.D{{Key: "groupBy", Value: "$_id"}, {Key: "buckets", Value: parts}}}},
	}, options.Aggregate().SetAllowDiskUse(true))
	if err != nil {
		return nil, err
	}
	var buckets []bson.Raw
	if err := cursor.All(ctx, &buckets); err != nil {
		return nil, err
	}
	var points []bson.RawValue
	for _, bucket := range buckets[min(1, len(buckets)):] {
		points = append(points, bucket.Lookup("_id", "min"))
	}
	return points, nil
}
