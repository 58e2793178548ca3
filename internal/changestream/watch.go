package changestream

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// watch opens a cursor on the whole database or deployment, so that one position
// serves all the collections. The stages run on the events that pass the filter.
func watch(ctx context.Context, src *mongodb.Source, opts *options.ChangeStreamOptionsBuilder, stages ...bson.D) (*mongo.ChangeStream, error) {
	opts.SetMaxAwaitTime(src.MaxWait)
	if src.FullDocument.UsesImages() {
		// Also where they are required: the server's own error names no document.
		opts.SetFullDocument(options.WhenAvailable).SetFullDocumentBeforeChange(options.WhenAvailable)
	}
	if src.Version.AtLeast(6) {
		// For collMod, sharding and field names that hold a dot.
		opts.SetShowExpandedEvents(true)
	}
	pipeline := slices.Concat(mongo.Pipeline{{{Key: "$match", Value: filter(src.Scope)}}}, withholdStages(src.Filters), stages)
	if splitsEvents(src.Version) {
		pipeline = append(pipeline, bson.D{{Key: "$changeStreamSplitLargeEvent", Value: bson.D{}}})
	}
	return src.Watch(ctx, pipeline, opts)
}

func splitsEvents(v mongodb.Version) bool {
	return v.AtLeast(7) || v.AtLeast(6, 0, 9) && !v.AtLeast(6, 1)
}

// filter lets through the events of captured collections, every drop and rename
// in their databases, and the event that ends a cursor.
func filter(scope cdc.Scope) bson.D {
	either := bson.A{bson.D{{Key: "operationType", Value: bson.D{{Key: "$in", Value: bson.A{cdc.Drop, cdc.Rename, cdc.DropDatabase, "invalidate"}}}}}}
	// The server tries $in as one pattern for each name, and an expression as one list.
	const fewNames = 32
	if len(scope.Names) > fewNames {
		either = append(either, bson.M{"$expr": bson.M{"$in": bson.A{"$ns.coll", bson.M{"$literal": scope.Names}}}})
	} else if len(scope.Names) > 0 {
		either = append(either, bson.D{{Key: "ns.coll", Value: bson.D{{Key: "$in", Value: scope.Names}}}})
	}
	if pattern := scope.Patterns.PCRE(); pattern != "" {
		either = append(either, bson.D{{Key: "ns.coll", Value: bson.Regex{Pattern: pattern}}})
	}
	match := bson.D{{Key: "$or", Value: either}}
	if pattern := scope.Databases.PCRE(); pattern != "" {
		databases := bson.M{"$in": bson.A{scope.Database, bson.Regex{Pattern: pattern}}}
		match = append(match, bson.E{Key: "$and", Value: bson.A{bson.M{"$or": bson.A{bson.M{"ns.db": databases}, bson.M{"to.db": databases}}}}})
	}
	return match
}
