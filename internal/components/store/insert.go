package store

import (
	"context"
	"errors"
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const (
	// maxRecord leaves room under MongoDB's limit for later updates. Past that
	// limit the driver would refuse the whole batch, not the one record.
	maxRecord = 16<<20 - 16<<10
	// maxLookupBytes bounds the keys in one query for stored records.
	maxLookupBytes = 1 << 20
)

// InsertOnce writes the record that build makes of each message, in batch order,
// unless one with the same value of the uniquely indexed keyField is there
// already. Its error rejects just the messages that may have no record.
func InsertOnce(ctx context.Context, coll *mongo.Collection, keyField string, batch service.MessageBatch,
	build func(i int) (bson.Raw, error),
) error {
	var rejected *service.BatchError
	reject := func(i int, err error) {
		if rejected == nil {
			rejected = service.NewBatchError(batch, err)
		}
		rejected = rejected.Failed(i, err)
	}

	records := make([]bson.Raw, 0, len(batch))
	messages := make([]int, 0, len(batch)) // the index in batch of each record
	for i := range batch {
		record, err := build(i)
		if mongo.IsNetworkError(err) || mongo.IsTimeout(err) {
			return err // no fault of this message, so the later ones must not overtake it
		}
		if err == nil && len(record) > maxRecord {
			err = fmt.Errorf("the record has %d bytes and may have %d: shorten the fields beside its content", len(record), maxRecord)
		}
		if err != nil {
			reject(i, err)
			continue
		}
		records, messages = append(records, record), append(messages, i)
	}

	refused, err := insert(ctx, coll, keyField, records)
	if err != nil {
		return fmt.Errorf("write to %s: %w", coll.Name(), err)
	}
	for _, refusal := range refused {
		reject(messages[refusal.Index], fmt.Errorf("write to %s: %w", coll.Name(), refusal))
	}
	if rejected != nil {
		return rejected
	}
	return nil
}

// insert returns the server's refusals of records whose key is not stored.
//
// The duplicate-key code cannot tell: it may come from another unique index,
// and a record that repeats an earlier one breaks all of them while the server
// names just one. So the keys are looked up.
func insert(ctx context.Context, coll *mongo.Collection, keyField string, records []bson.Raw) ([]mongo.WriteError, error) {
	if len(records) == 0 {
		return nil, nil
	}
	_, err := coll.InsertMany(ctx, records, options.InsertMany().SetOrdered(false))
	var bulk mongo.BulkWriteException
	if !errors.As(err, &bulk) || bulk.WriteConcernError != nil || len(bulk.WriteErrors) == 0 {
		return nil, err
	}
	keys := make([]bson.RawValue, len(bulk.WriteErrors))
	for i, refusal := range bulk.WriteErrors {
		keys[i] = records[refusal.Index].Lookup(keyField)
	}
	stored, err := storedKeys(ctx, coll, keyField, keys)
	if err != nil {
		return nil, err
	}
	var refused []mongo.WriteError
	for i, refusal := range bulk.WriteErrors {
		if !stored[string(keys[i].Value)] {
			refused = append(refused, refusal.WriteError)
		}
	}
	return refused, nil
}

// storedKeys returns the bytes of the keys that coll holds. Comparing bytes
// keeps a collation from taking two keys for one.
func storedKeys(ctx context.Context, coll *mongo.Collection, keyField string, keys []bson.RawValue) (map[string]bool, error) {
	stored := make(map[string]bool, len(keys))
	for len(keys) > 0 {
		n := 0
		for size := 0; n < len(keys) && size < maxLookupBytes; n++ {
			size += len(keys[n].Value)
		}
		cursor, err := coll.Find(ctx, bson.M{keyField: bson.M{"$in": keys[:n]}}, options.Find().SetProjection(bson.M{keyField: 1}))
		if err != nil {
			return nil, err
		}
		var found []bson.Raw
		if err := cursor.All(ctx, &found); err != nil {
			return nil, err
		}
		for _, record := range found {
			stored[string(record.Lookup(keyField).Value)] = true
		}
		keys = keys[n:]
	}
	return stored, nil
}
