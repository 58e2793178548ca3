package store

import (
	"context"
	"errors"
	"fmt"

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

// Record is what a message is stored as.
type Record struct {
	// Doc is not written if Err is set.
	Doc bson.Raw
	Err error
	// OrderingKey is equal for records that must be stored in order, and empty
	// for one that may go anywhere.
	OrderingKey string
}

var errBehind = errors.New("an earlier message with the same ordering_key could not be written, and must be first")

// InsertOnce writes the records in order, except those whose value of the
// uniquely indexed keyField is there already. It returns an error or nil for
// each, or else one error that is no record's fault.
func InsertOnce(ctx context.Context, coll *mongo.Collection, keyField string, records []Record) ([]error, error) {
	errs := make([]error, len(records))
	for i, r := range records {
		if mongo.IsNetworkError(r.Err) || mongo.IsTimeout(r.Err) {
			return nil, r.Err // from writing its parts
		}
		errs[i] = r.Err
		if len(r.Doc) > maxRecord {
			errs[i] = fmt.Errorf("the record has %d bytes and may have %d: shorten the fields beside its content", len(r.Doc), maxRecord)
		}
	}

	// Where an ordering key repeats, one ordered insert saves a round trip for each repeat.
	var start int
	if distinctPrefix(records) < len(records) && errors.Join(errs...) == nil {
		var err error
		if start, err = insertUntilRefused(ctx, coll, records); err != nil {
			return nil, fmt.Errorf("write to %s: %w", coll.Name(), err)
		}
	}

	blocked := map[string]bool{}
	for start < len(records) {
		end := start + distinctPrefix(records[start:])
		var (
			docs    []bson.Raw
			indexes []int // in records, of each of docs
		)
		for i := start; i < end; i++ {
			if errs[i] == nil && blocked[records[i].OrderingKey] {
				errs[i] = errBehind
			}
			if errs[i] == nil {
				docs, indexes = append(docs, records[i].Doc), append(indexes, i)
			}
		}
		refused, err := insert(ctx, coll, keyField, docs)
		if err != nil {
			return nil, fmt.Errorf("write to %s: %w", coll.Name(), err)
		}
		for _, refusal := range refused {
			errs[indexes[refusal.Index]] = fmt.Errorf("write the record with %s %s to %s: %w",
				keyField, docs[refusal.Index].Lookup(keyField), coll.Name(), refusal)
		}
		for i := start; i < end; i++ {
			if key := records[i].OrderingKey; errs[i] != nil && key != "" {
				blocked[key] = true
			}
		}
		start = end
	}
	return errs, nil
}

// distinctPrefix counts the records before the first whose ordering key repeats.
func distinctPrefix(records []Record) int {
	seen := map[string]bool{}
	for i, r := range records {
		if r.OrderingKey != "" && seen[r.OrderingKey] {
			return i
		}
		seen[r.OrderingKey] = true
	}
	return len(records)
}

// insertUntilRefused returns how many records were written.
func insertUntilRefused(ctx context.Context, coll *mongo.Collection, records []Record) (int, error) {
	docs := make([]bson.Raw, len(records))
	for i, r := range records {
		docs[i] = r.Doc
	}
	_, err := coll.InsertMany(ctx, docs, options.InsertMany().SetOrdered(true))
	if refusals := writeErrors(err); len(refusals) > 0 {
		return refusals[0].Index, nil
	}
	return len(records), err
}

// writeErrors is empty unless err concerns single documents and nothing else.
func writeErrors(err error) []mongo.BulkWriteError {
	if bulk, ok := errors.AsType[mongo.BulkWriteException](err); ok && bulk.WriteConcernError == nil {
		return bulk.WriteErrors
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
	refusals := writeErrors(err)
	if len(refusals) == 0 {
		return nil, err
	}
	keys := make([]bson.RawValue, len(refusals))
	for i, refusal := range refusals {
		keys[i] = records[refusal.Index].Lookup(keyField)
	}
	stored, err := storedKeys(ctx, coll, keyField, keys)
	if err != nil {
		return nil, err
	}
	var refused []mongo.WriteError
	for i, refusal := range refusals {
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
