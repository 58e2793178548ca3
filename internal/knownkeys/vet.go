package knownkeys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const cure = "list each document_key exactly as it was emitted, in Extended JSON, or remove a stale row from the destination by hand"

// vet refuses a listing whose keys would be missing from the source because of
// how they are written, and not because their documents have gone.
func (l *Listing) vet(ctx context.Context) error {
	now, err := l.src.Now(ctx)
	if err != nil {
		return err
	}
	l.SeenAt = now
	all, err := l.src.List(ctx)
	if err != nil {
		return err
	}
	for _, coll := range all {
		held, err := l.sample(ctx, coll.Namespace, now, nil, 1)
		switch of := l.collections[coll.Namespace]; {
		case err != nil:
			return err
		case len(held) == 0:
		case of != nil:
			if err := l.vetCollection(ctx, of, now, held); err != nil {
				return err
			}
		case len(l.collections) == 0:
			return errors.New("it lists no key at all; it must list everything that the destination holds, each time it is opened")
		default:
			l.log.Warnf("gap_repair.known_keys lists no key of collection %q, so its deletes in the gap are not recovered", l.src.Name(coll.Namespace))
		}
	}
	return nil
}

func (l *Listing) vetCollection(ctx context.Context, of *listed, now bson.Timestamp, held []bson.RawValue) error {
	// Looking the examples up finds the forms that are too rare for a sample.
	filters := []bson.D{mongodb.AnyID(slices.Collect(maps.Values(of.forms.examples)))}
	for _, kind := range of.forms.kindsToSample() {
		filters = append(filters, ofKind(kind))
	}
	for _, filter := range filters {
		more, err := l.sample(ctx, of.Namespace, now, filter, mostForms)
		if err != nil {
			return err
		}
		held = append(held, more...)
	}
	if err := cmp.Or(of.forms.doubt(held), of.spellings.doubt()); err != nil {
		return fmt.Errorf("collection %q: %w. No delete is emitted: %s", l.src.Name(of.Namespace), err, cure)
	}
	return nil
}

func ofKind(kind bson.Type) bson.D {
	types := map[bson.Type]bson.A{
		bson.TypeDouble: {"number"},
		bson.TypeString: {"string", "symbol"},
		bson.TypeMinKey: {"minKey"},
	}[kind]
	if types == nil {
		types = bson.A{int32(kind)}
	}
	return bson.D{{Key: "_id", Value: bson.D{{Key: "$type", Value: types}}}}
}

// sample returns the first _ids that match a filter.
func (l *Listing) sample(ctx context.Context, ns cdc.Namespace, now bson.Timestamp, filter bson.D, most int64) (ids []bson.RawValue, err error) {
	opts := options.Find().SetProjection(bson.D{{Key: "_id", Value: 1}}).SetLimit(most)
	err = l.src.Find(ctx, mongodb.Query{Namespace: ns, After: now, Filter: filter, Options: opts}, func(cursor *mongo.Cursor) error {
		for cursor.Next(ctx) {
			ids = append(ids, cdc.ID(slices.Clone(cursor.Current)))
		}
		return nil
	})
	return ids, err
}
