package snapshot

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// ChangedSince returns the filter that skips just the documents whose field is
// a date before since. An array on the way is kept, because a comparison would
// match on any one of its elements.
func ChangedSince(field string, since time.Time) bson.D {
	either := bson.A{bson.D{{Key: field, Value: bson.D{{Key: "$not", Value: bson.D{{Key: "$lt", Value: since}}}}}}}
	parts := strings.Split(field, ".")
	for i := range parts {
		either = append(either, bson.D{{Key: strings.Join(parts[:i+1], "."), Value: bson.D{{Key: "$type", Value: "array"}}}})
	}
	return bson.D{{Key: "$or", Value: either}}
}

// Matching returns a user's query as a filter, or nil if there is none.
func Matching(query bson.Raw) bson.D {
	var filter bson.D
	for name, value := range cdc.Fields(query) {
		filter = append(filter, bson.E{Key: string(name), Value: value})
	}
	return filter
}

// CheckFilter has the server try a filter on a range that holds next to nothing.
// The error has cdc.ErrFilterRefused only if the same read works without the filter,
// and then fails with it again. No list of error codes tells an outage from a refusal.
func CheckFilter(ctx context.Context, src *mongodb.Source, ns cdc.Namespace, filter bson.D) error {
	err := tryFilter(ctx, src, ns, filter)
	if err == nil || tryFilter(ctx, src, ns, nil) != nil {
		return err
	}
	if err := tryFilter(ctx, src, ns, filter); err != nil {
		return fmt.Errorf("%w: %w", cdc.ErrFilterRefused, err)
	}
	return nil
}

func tryFilter(ctx context.Context, src *mongodb.Source, ns cdc.Namespace, filter bson.D) error {
	now, err := src.Now(ctx)
	if err != nil {
		return err
	}
	opts := options.Find().SetHint(idIndex).SetMax(bson.D{{Key: "_id", Value: nil}}).SetLimit(1)
	query := mongodb.Query{Namespace: ns, After: now, Filter: filter, Unfiltered: true, Options: opts}
	return src.Find(ctx, query, func(*mongo.Cursor) error { return nil })
}
