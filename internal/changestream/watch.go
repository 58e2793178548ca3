package changestream

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/source"
)

// watch opens a cursor on the whole database, so that one position serves all
// the collections. The stages run on the events that pass the filter.
func watch(ctx context.Context, src *source.Source, opts *options.ChangeStreamOptionsBuilder, filtered bool, stages ...bson.D) (*mongo.ChangeStream, error) {
	opts.SetMaxAwaitTime(src.Conf.ReadMaxWait)
	if src.Conf.FullDocument.UsesImages() {
		// Also where they are required: the server's own error names no document.
		opts.SetFullDocument(options.WhenAvailable).SetFullDocumentBeforeChange(options.WhenAvailable)
	}
	if src.Version.AtLeast(6) {
		// For collMod, sharding and field names that hold a dot.
		opts.SetShowExpandedEvents(true)
	}
	pipeline := mongo.Pipeline{}
	if filtered {
		pipeline = append(pipeline, bson.D{{Key: "$match", Value: filter(src.Conf.Scope)}})
	}
	pipeline = append(pipeline, stages...)
	if splitsEvents(src.Version) {
		pipeline = append(pipeline, bson.D{{Key: "$changeStreamSplitLargeEvent", Value: bson.D{}}})
	}
	return src.Database.Watch(ctx, pipeline, opts)
}

func splitsEvents(v source.Version) bool {
	return v.AtLeast(7) || v.AtLeast(6, 0, 9) && !v.AtLeast(6, 1)
}

// filter lets through the events of captured collections, renames onto them,
// and the events that end a cursor.
func filter(scope config.Scope) bson.D {
	either := bson.A{bson.D{{Key: "operationType", Value: bson.D{{Key: "$in", Value: bson.A{DropDatabase, "invalidate"}}}}}}
	for _, field := range []string{"ns.coll", "to.coll"} {
		if len(scope.Names) > 0 {
			either = append(either, bson.D{{Key: field, Value: bson.D{{Key: "$in", Value: scope.Names}}}})
		}
		if pattern := scope.Patterns.PCRE(); pattern != "" {
			either = append(either, bson.D{{Key: field, Value: bson.Regex{Pattern: pattern}}})
		}
	}
	return bson.D{{Key: "$or", Value: either}}
}
