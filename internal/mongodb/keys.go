package mongodb

import (
	"context"
	"fmt"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// EachKey lends the key fields of every document of a collection, until take fails.
func (s *Source) EachKey(ctx context.Context, coll *cdc.Collection, take func(cdc.Document) error) error {
	// The _id index alone answers it, and keys in order take the least room.
	const keysPerReply = 50_000
	opts := options.Find().SetProjection(KeyProjection(coll)).SetHint(bson.M{"_id": 1}).SetBatchSize(keysPerReply)
	err := s.each(ctx, coll, Query{Namespace: coll.Namespace, After: coll.SeenAt, Options: opts}, take)
	if err != nil {
		return fmt.Errorf("cannot list the keys of collection %q: %w", coll.Collection, err)
	}
	return nil
}

// WithIDs lends the documents that have the _id of one of the keys, until take
// fails. Unless whole, they have only their key fields.
func (s *Source) WithIDs(ctx context.Context, coll *cdc.Collection, keys []cdc.Document, after cdc.Time, whole bool, take func(cdc.Document) error) error {
	if !coll.Exists() {
		return s.CheckAbsent(ctx, coll.Namespace)
	}
	ids := make([]bson.RawValue, len(keys))
	for i, key := range keys {
		ids[i] = cdc.ID(key)
	}
	// One more than can match tells the server that no second reply is needed.
	opts := options.Find().SetBatchSize(int32(len(ids)) + 1)
	if !whole {
		opts.SetProjection(KeyProjection(coll))
	}
	return s.each(ctx, coll, Query{Namespace: coll.Namespace, After: cdc.Later(after, coll.SeenAt), Filter: AnyID(ids), Options: opts}, take)
}

func (s *Source) each(ctx context.Context, coll *cdc.Collection, q Query, take func(cdc.Document) error) error {
	return s.FindIn(ctx, coll.UUID, q, func(cursor *mongo.Cursor) error {
		for cursor.Next(ctx) {
			if err := take(cursor.Current); err != nil {
				return err
			}
		}
		return nil
	})
}

// KeyProjection keeps the top-level fields that hold a document's key. The server
// refuses a path beside its parent, such as "_id.region" beside "_id".
func KeyProjection(coll *cdc.Collection) bson.M {
	projection := bson.M{}
	for _, field := range coll.KeyFields() {
		top, _, _ := strings.Cut(field, ".")
		projection[top] = 1
	}
	return projection
}
