package mongodest

import (
	"bytes"
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/replica"
)

const keysPerPage = 10_000

// Compare needs BSON bodies, and compares their bytes.
func (d *destination) Compare(ctx context.Context, table replica.Table, source *cdc.Collection, rows []replica.Row) ([]replica.Stored, error) {
	ids, places := make([]bson.RawValue, len(rows)), make(map[string]int, len(rows))
	for i, row := range rows {
		holder := bson.Raw(row.Body)
		if holder == nil {
			key, err := parseKey(row.Key)
			if err != nil {
				return nil, fmt.Errorf("cannot look up %s: %w", row.Key, err)
			}
			holder = key
		}
		ids[i], places[row.Key] = cdc.ID(holder), i
	}
	stored := make([]replica.Stored, len(rows))
	return stored, d.find(ctx, table, source, mongodb.AnyID(ids), options.Find(), func(key string, doc bson.Raw) error {
		if i, asked := places[key]; asked {
			stored[i] = replica.Stored{Exists: true, Equal: bytes.Equal(doc, rows[i].Body)}
		}
		return nil
	})
}

func (d *destination) Keys(ctx context.Context, table replica.Table, source *cdc.Collection, use func([]string) error) error {
	var keys []string
	err := d.find(ctx, table, source, bson.D{}, replica.KeysOnly(source), func(key string, _ bson.Raw) error {
		if keys = append(keys, key); len(keys) < keysPerPage {
			return nil
		}
		page := keys
		keys = nil
		return use(page)
	})
	if err != nil || len(keys) == 0 {
		return err
	}
	return use(keys)
}

// find passes each document to use, with the key that it would have in source.
func (d *destination) find(ctx context.Context, table replica.Table, source *cdc.Collection, query bson.D, opts *options.FindOptionsBuilder, use func(string, bson.Raw) error) error {
	// A collection would always equal itself.
	if err := d.checkNotCaptured(ctx, table); err != nil {
		return err
	}
	cursor, err := d.collection(table).Find(ctx, query, opts.SetBatchSize(keysPerPage))
	if err != nil {
		return fmt.Errorf("cannot read %q of the destination: %w", table, err)
	}
	defer mongodb.Release(ctx, cursor.Close)
	for cursor.Next(ctx) {
		key, err := replica.KeyOf(source, cursor.Current)
		if err == nil {
			err = use(key, cursor.Current)
		}
		if err != nil {
			return err
		}
	}
	return cursor.Err()
}
