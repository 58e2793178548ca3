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
	return src.Watch(ctx, WithSplit(src.Version, pipeline), opts)
}

// WithSplit ends a pipeline with the stage that splits large events, if the server has
// it. On 6.0 that also changes the tokens' version, and only those of one version compare.
func WithSplit(v mongodb.Version, pipeline mongo.Pipeline) mongo.Pipeline {
	if !splitsEvents(v) {
		return pipeline
	}
	return append(pipeline, bson.D{{Key: "$changeStreamSplitLargeEvent", Value: bson.D{}}})
}

func splitsEvents(v mongodb.Version) bool {
	return v.AtLeast(7) || v.AtLeast(6, 0, 9) && !v.AtLeast(6, 1)
}

// filter lets through the events of captured collections, every drop and rename
// in their databases, and the event that ends a cursor.
func filter(scope cdc.Scope) bson.D {
	either := bson.A{bson.D{{Key: "operationType", Value: bson.D{{Key: "$in", Value: bson.A{cdc.Drop, cdc.Rename, cdc.DropDatabase, "invalidate"}}}}}}
	if len(scope.Names) > 0 {
		either = append(either, named(scope))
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

// named matches the collections that are listed by name. The server compares a whole
// namespace fastest, but tries one after another.
func named(scope cdc.Scope) bson.M {
	const few = 4
	if len(scope.Names) > few || len(scope.Databases.Texts) > 0 {
		return bson.M{"$expr": bson.M{"$let": bson.M{"vars": bson.M{"name": "$ns.coll"}, "in": searchNames(slices.Sorted(slices.Values(scope.Names)))}}}
	}
	var namespaces bson.A
	for _, name := range scope.Names {
		namespaces = append(namespaces, bson.D{{Key: "db", Value: scope.Database}, {Key: "coll", Value: name}})
	}
	return bson.M{"ns": bson.M{"$in": namespaces}}
}

// searchNames is a binary search for $$name. The server's $in goes through its whole
// list, and its $setIsSubset may build the set anew for each event.
func searchNames(sorted []string) bson.M {
	const shortList = 16
	if len(sorted) <= shortList {
		return bson.M{"$in": bson.A{"$$name", bson.M{"$literal": sorted}}}
	}
	half := len(sorted) / 2
	return bson.M{"$cond": bson.A{bson.M{"$lt": bson.A{"$$name", bson.M{"$literal": sorted[half]}}}, searchNames(sorted[:half]), searchNames(sorted[half:])}}
}
