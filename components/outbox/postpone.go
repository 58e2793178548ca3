package outbox

import (
	"context"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// postpone returns the records that no earlier one with their ordering key is
// waiting ahead of. Each of the others gets that one's next attempt, so the two
// fall due in the same pass, which reads them in staging order.
func (q *queue) postpone(ctx context.Context, records []bson.Raw) ([]bson.Raw, error) {
	first, err := q.firstWaiting(ctx, records)
	if err != nil {
		return nil, err
	}
	var (
		free   []bson.Raw
		writes []mongo.WriteModel
	)
	for _, stored := range records {
		ahead, found := first[orderingKeyOf(stored)]
		if !found || stagedAt(ahead).After(stagedAt(stored)) {
			free = append(free, stored)
			continue
		}
		writes = append(writes, mongo.NewUpdateOneModel().
			SetFilter(bson.D{{Key: "_id", Value: stored.Lookup("_id")}, pending}).
			SetUpdate(bson.M{"$set": bson.M{keyNextAttempt: ahead.Lookup(keyNextAttempt)}}))
	}
	if len(writes) > 0 {
		_, err = q.coll.BulkWrite(ctx, writes)
	}
	return free, err
}

// firstWaiting returns the earliest waiting record for each ordering key of the
// records. One key may have thousands, so it reads a page, and asks again only
// for the keys that a full page did not reach.
func (q *queue) firstWaiting(ctx context.Context, records []bson.Raw) (map[string]bson.Raw, error) {
	unseen := map[string]bool{}
	for _, stored := range records {
		unseen[orderingKeyOf(stored)] = true
	}
	delete(unseen, "")

	first := map[string]bson.Raw{}
	for len(unseen) > 0 {
		keys := slices.Collect(maps.Keys(unseen))
		// $type keeps out an array that holds one of the keys.
		among := bson.E{Key: keyOrderingKey, Value: bson.M{"$in": keys, "$not": bson.M{"$type": "array"}}}
		cursor, err := q.coll.Find(ctx, bson.D{among, pending, waiting}, options.Find().
			SetHint(waitingKeys).SetCollation(bytewise).SetSort(waitingKeys).SetLimit(int64(len(keys))).
			SetProjection(bson.M{keyOrderingKey: 1, keyStagedAt: 1, keyNextAttempt: 1}))
		if err != nil {
			return nil, err
		}
		var page []bson.Raw
		if err := cursor.All(ctx, &page); err != nil {
			return nil, err
		}
		for _, stored := range page {
			if key := orderingKeyOf(stored); unseen[key] {
				first[key] = stored
				delete(unseen, key)
			}
		}
		if len(page) < len(keys) {
			break
		}
	}
	return first, nil
}
