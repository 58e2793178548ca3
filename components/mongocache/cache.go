package mongocache

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/store"
)

type cache struct {
	records              *store.Store
	keyField, valueField string
}

func (c *cache) Get(ctx context.Context, key string) ([]byte, error) {
	records, err := c.records.Open(ctx)
	if err != nil {
		return nil, err
	}
	record, err := records.FindOne(ctx, c.filter(key)).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil, service.ErrKeyNotFound
	}
	if err != nil {
		return nil, err
	}
	value := record.Lookup(c.valueField)
	if text, ok := value.StringValueOK(); ok {
		return []byte(text), nil
	}
	if _, data, ok := value.BinaryOK(); ok {
		return data, nil
	}
	return nil, fmt.Errorf("the record of key %q in %s has no string or binary field %q: check %s", key, records.Name(), c.valueField, fieldValueField)
}

func (c *cache) Set(ctx context.Context, key string, value []byte, _ *time.Duration) error {
	update := bson.D{{Key: "$set", Value: c.content(value)}, {Key: "$setOnInsert", Value: bson.D{c.id(key)}}}
	_, err := c.upsert(ctx, key, update)
	if mongo.IsDuplicateKeyError(err) { // another writer created the record first
		_, err = c.upsert(ctx, key, update)
	}
	return err
}

func (c *cache) Add(ctx context.Context, key string, value []byte, _ *time.Duration) error {
	result, err := c.upsert(ctx, key, bson.D{{Key: "$setOnInsert", Value: append(c.content(value), c.id(key))}})
	if mongo.IsDuplicateKeyError(err) || err == nil && result.UpsertedCount == 0 {
		return service.ErrKeyAlreadyExists
	}
	return err
}

func (c *cache) Delete(ctx context.Context, key string) error {
	records, err := c.records.Open(ctx)
	if err == nil {
		_, err = records.DeleteOne(ctx, c.filter(key))
	}
	return err
}

func (c *cache) Close(ctx context.Context) error { return c.records.Close(ctx) }

func (c *cache) upsert(ctx context.Context, key string, update bson.D) (*mongo.UpdateResult, error) {
	records, err := c.records.Open(ctx)
	if err != nil {
		return nil, err
	}
	return records.UpdateOne(ctx, c.filter(key), update, options.UpdateOne().SetUpsert(true))
}

func (c *cache) filter(key string) bson.D { return bson.D{{Key: c.keyField, Value: key}} }

// id derives a new record's _id from its key, so that the _id index settles a
// race to create it and the key field needs no unique index.
func (c *cache) id(key string) bson.E {
	if c.keyField == idField {
		return bson.E{Key: idField, Value: key}
	}
	return bson.E{Key: idField, Value: c.filter(key)}
}

// content keeps text readable in a shell.
func (c *cache) content(value []byte) bson.D {
	stored := bson.E{Key: c.valueField, Value: value}
	if utf8.Valid(value) {
		stored.Value = string(value)
	}
	return bson.D{stored, {Key: writtenField, Value: time.Now()}}
}
