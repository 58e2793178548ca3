package knownkeys

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/source"
)

// mostShapes bounds both the shapes noted of a listing and the _ids sampled.
const mostShapes = 1000

const vetCure = "no delete is emitted; list each document_key exactly as it was emitted, in Extended JSON"

// untyped matches an ObjectId or a UUID that has lost its type on the way.
var untyped = regexp.MustCompile(`^(?i:[0-9a-f]{24}|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`)

// listed is what a listing holds for one collection.
type listed struct {
	*source.Collection
	// ignored is set for a name that may be a typo, or a collection dropped earlier.
	ignored bool
	// shapes holds the shapes of the listed _ids, by kind.
	shapes map[bson.Type]map[string]bool
	// untyped is a listed string that looks like an ObjectId or a UUID.
	untyped string
}

// kind is a value's type, with the types that compare alike as one.
func kind(v bson.RawValue) bson.Type {
	switch {
	case v.IsNumber():
		return bson.TypeDouble
	case v.Type == bson.TypeSymbol:
		return bson.TypeString
	default:
		return v.Type
	}
}

// appendShape appends what must be alike for two values ever to be equal: the
// kind, a binary's subtype, and a document's fields in their order.
func appendShape(dst []byte, v bson.RawValue) []byte {
	dst = append(dst, byte(kind(v)))
	if subtype, _, isBinary := v.BinaryOK(); isBinary {
		return append(dst, subtype)
	}
	if doc, isDocument := v.DocumentOK(); isDocument {
		for name, value := range source.Fields(doc) {
			dst = appendShape(append(append(dst, name...), 0), value)
		}
		return append(dst, 0)
	}
	return dst
}

func (of *listed) note(id bson.RawValue) {
	if of.shapes[kind(id)] == nil {
		of.shapes[kind(id)] = map[string]bool{}
	}
	if shapes := of.shapes[kind(id)]; len(shapes) < mostShapes {
		shapes[string(appendShape(nil, id))] = true
	}
	if text, isText := id.StringValueOK(); isText && of.untyped == "" && untyped.MatchString(text) {
		of.untyped = text
	}
}

// vet refuses a listing whose keys would be missing from the source because of
// how they are written, and not because their documents have gone.
func (l *Listing) vet(ctx context.Context) error {
	now, err := l.src.Now(ctx)
	if err != nil {
		return err
	}
	all, err := l.src.List(ctx)
	if err != nil {
		return err
	}
	for _, coll := range all {
		held, err := l.sample(ctx, coll.Name, now, nil)
		switch of := l.collections[coll.Name]; {
		case err != nil:
			return err
		case len(held) == 0:
		case of != nil:
			if err := l.vetCollection(ctx, of, now, held[0]); err != nil {
				return err
			}
		case len(l.collections) == 0:
			return errors.New("it lists no key at all; it must list everything that the destination holds, each time it is opened")
		default:
			l.log.Warnf("gap_repair.known_keys lists no key of collection %q, so its deletes in the gap are not recovered", coll.Name)
		}
	}
	return nil
}

func (l *Listing) vetCollection(ctx context.Context, of *listed, now bson.Timestamp, example bson.RawValue) error {
	anyHeld := false
	for listedKind, shapes := range of.shapes {
		held, err := l.sample(ctx, of.Name, now, ofKind(listedKind))
		if err != nil {
			return err
		}
		alike := func(id bson.RawValue) bool { return shapes[string(appendShape(nil, id))] }
		switch {
		case len(held) == 0 && listedKind == bson.TypeString && of.untyped != "":
			return fmt.Errorf("it lists the _id %q as a string, and collection %q has no _id of that type, only ones such as %v: %s", of.untyped, of.Name, example, vetCure)
		case len(held) > 0 && !slices.ContainsFunc(held, alike):
			return fmt.Errorf("no _id that it lists has the fields, field order and types of those in collection %q, such as %v: %s", of.Name, held[0], vetCure)
		}
		anyHeld = anyHeld || len(held) > 0
	}
	if !anyHeld {
		return fmt.Errorf("it lists no _id of a type that collection %q holds, such as %v: %s", of.Name, example, vetCure)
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

// sample returns some _ids that match a filter, or just one if there is none.
func (l *Listing) sample(ctx context.Context, collection string, now bson.Timestamp, filter bson.D) (ids []bson.RawValue, err error) {
	opts := options.Find().SetProjection(bson.D{{Key: "_id", Value: 1}}).SetLimit(mostShapes)
	if filter == nil {
		opts.SetLimit(1)
	}
	err = l.src.Find(ctx, source.Query{Collection: collection, After: now, Filter: filter, Options: opts}, func(cursor *mongo.Cursor) error {
		for cursor.Next(ctx) {
			ids = append(ids, source.ID(slices.Clone(cursor.Current)))
		}
		return nil
	})
	return ids, err
}
