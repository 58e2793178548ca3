package mongodest

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/replica"
)

// Insert leaves a sharded cluster to Write, since an _id is unique only within a shard.
func (d *destination) Insert(ctx context.Context, table replica.Table, changes []replica.Change) error {
	if d.mongos {
		return replica.ErrNotInserted
	}
	if err := d.checkNotCaptured(ctx, table); err != nil {
		return err
	}
	docs := make([]bson.Raw, len(changes))
	for i, c := range changes {
		doc, _, err := parseRow(c.Row)
		if err != nil || !isReplacement(doc) {
			return replica.ErrNotInserted
		}
		docs[i] = doc
	}
	// Ordered, so that a replay ends at its first duplicate.
	_, err := d.collection(table).InsertMany(ctx, docs, options.InsertMany().SetOrdered(true))
	if err == nil || mongo.IsNetworkError(err) || mongo.IsTimeout(err) {
		return err
	}
	return replica.ErrNotInserted
}
