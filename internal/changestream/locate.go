package changestream

import (
	"bytes"
	"context"
	"maps"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// identity is a collection's name and UUID at one time.
type identity struct {
	name cdc.Namespace
	uuid cdc.UUID
}

func (c *change) identity() identity { return identity{c.Namespace, c.UUID} }

// location is where the documents of a collection were at the time seenAt.
type location struct {
	identity
	dropped bool
	seenAt  bson.Timestamp
	// laterNames are those it has had since the events, where exclusions need them.
	laterNames []string
}

// locator finds the collections that no longer have the identity which their
// events give them. It is safe for concurrent use.
type locator struct {
	src *mongodb.Source

	mu    sync.Mutex
	moved map[identity]location
}

// last returns where a collection was last seen.
func (l *locator) last(id identity) location {
	l.mu.Lock()
	defer l.mu.Unlock()
	if at, ok := l.moved[id]; ok {
		return at
	}
	return location{identity: id}
}

// forgetBefore drops what was learnt before the stream's time: events from then
// on name their collections as they were then, or later.
func (l *locator) forgetBefore(now bson.Timestamp) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.moved, func(_ identity, at location) bool { return at.seenAt.Before(now) })
}

// search asks the server where the collection is that had this identity at a time.
func (l *locator) search(ctx context.Context, id identity, at bson.Timestamp) error {
	name, err := l.src.NameOf(ctx, id.name, id.uuid)
	if err != nil {
		return err
	}
	found := location{identity: identity{cdc.Namespace{Database: id.name.Database, Collection: name}, id.uuid}, dropped: name == ""}
	if found.dropped && l.src.Mongos {
		if found, err = l.successor(ctx, id.name, at); err != nil {
			return err
		}
	}
	if found.seenAt, err = l.src.Now(ctx); err != nil {
		return err
	}
	if name != "" && len(l.src.Exclusions.Names()) > 0 {
		if found.laterNames, err = l.namesBetween(ctx, id.name, at, found.seenAt); err != nil {
			return err
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.moved[id] = found
	return nil
}

// namesBetween reads ahead in the change stream for the names that a collection
// was given from one time to another.
func (l *locator) namesBetween(ctx context.Context, name cdc.Namespace, from, to bson.Timestamp) (names []string, err error) {
	pipeline := mongo.Pipeline{{{Key: "$match", Value: bson.M{"operationType": cdc.Rename}}}}
	opts := options.ChangeStream().SetStartAtOperationTime(&from).SetMaxAwaitTime(l.src.MaxWait)
	cursor, err := l.src.DatabaseOf(name).Watch(ctx, pipeline, opts)
	if err != nil {
		return nil, err
	}
	defer mongodb.Release(ctx, cursor.Close)
	// A rename has a time to itself, so an idle stream need not get past the last one.
	for cursor.Err() == nil && positionOf(cursor).Timestamp().Before(to) {
		if cursor.TryNext(ctx) && string(cdc.Text(cursor.Current.Lookup("ns", "coll"))) == name.Collection {
			name.Collection = string(cdc.Text(cursor.Current.Lookup("to", "coll")))
			names = append(names, name.Collection)
		}
	}
	return names, cursor.Err()
}

// successor returns the collection that has a name now, if it took over the
// documents of the one that had the name at a time. Resharding, moveCollection
// and movePrimary give the same documents a new UUID.
func (l *locator) successor(ctx context.Context, name cdc.Namespace, at bson.Timestamp) (location, error) {
	uuid, err := l.src.UUIDOf(ctx, name)
	if err != nil || uuid == cdc.NoUUID {
		return location{dropped: true}, err
	}
	now, err := l.src.Now(ctx)
	if err != nil {
		return location{}, err
	}
	var oldest bson.Raw
	first := options.Find().SetHint(bson.M{"$natural": 1}).SetLimit(1).SetProjection(bson.M{"_id": 1})
	err = l.src.Find(ctx, mongodb.Query{Namespace: name, After: now, Unfiltered: true, Options: first}, func(cursor *mongo.Cursor) error {
		if cursor.Next(ctx) {
			oldest = bytes.Clone(cursor.Current)
		}
		return nil
	})
	if err != nil || oldest == nil {
		return location{dropped: true}, err
	}
	replaced, err := l.replaced(ctx, name, at, cdc.ID(oldest))
	return location{identity: identity{name, uuid}, dropped: replaced}, err
}

// replaced reads the change stream from a time up to the present, and reports
// whether a name was given to another collection. A drop alone does not show that,
// since old servers report one for movePrimary. It does if the oldest document
// under the name was inserted after it.
func (l *locator) replaced(ctx context.Context, name cdc.Namespace, from bson.Timestamp, oldest bson.RawValue) (bool, error) {
	now, err := l.src.Now(ctx)
	if err != nil {
		return false, err
	}
	match := bson.M{"$or": bson.A{
		bson.M{"operationType": cdc.DropDatabase},
		bson.M{"operationType": cdc.Rename, "to.coll": name.Collection},
		bson.M{"operationType": bson.M{"$in": bson.A{cdc.Drop, cdc.Rename}}, "ns.coll": name.Collection},
		bson.M{"operationType": cdc.Insert, "ns.coll": name.Collection, "documentKey._id": bson.M{"$eq": oldest}},
	}}
	pipeline := mongo.Pipeline{{{Key: "$match", Value: match}}, {{Key: "$project", Value: bson.M{"operationType": 1}}}}
	opts := options.ChangeStream().SetStartAtOperationTime(&from).SetMaxAwaitTime(l.src.MaxWait)
	cursor, err := l.src.DatabaseOf(name).Watch(ctx, pipeline, opts)
	if err != nil {
		return false, err
	}
	defer mongodb.Release(ctx, cursor.Close)
	for dropped := false; cursor.Err() == nil && !positionOf(cursor).Timestamp().After(now); {
		if !cursor.TryNext(ctx) {
			continue
		}
		switch op := cdc.Operation(cdc.Text(cursor.Current.Lookup("operationType"))); {
		case op == cdc.Drop:
			dropped = true
		case op != cdc.Insert || dropped:
			return true, nil
		}
	}
	return false, cursor.Err()
}
