package mongodb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Shards is the shards of a cluster. It is zero for a replica set, and for a user
// who may not read config.shards.
type Shards struct {
	// Names is sorted.
	Names []string
	// ChangedAt is when the last was added or removed. It is zero before MongoDB 5.0.
	ChangedAt cdc.Time
}

// Shards asks for the shards as they are now.
func (s *Source) Shards(ctx context.Context) (shards Shards, err error) {
	if !s.Mongos {
		return shards, nil
	}
	var entries []struct {
		Name string   `bson:"_id"`
		Time cdc.Time `bson:"topologyTime"`
	}
	cursor, err := s.current("config").Collection("shards").Find(ctx, bson.D{}, options.Find().SetSort(bson.M{"_id": 1}))
	if err == nil {
		err = cursor.All(ctx, &entries)
	}
	if err != nil && !Refused(err) {
		return shards, fmt.Errorf("cannot list the shards: %w", err)
	}
	for _, entry := range entries {
		shards.Names, shards.ChangedAt = append(shards.Names, entry.Name), cdc.Later(shards.ChangedAt, entry.Time)
	}
	return shards, nil
}

// ShardsRemovedSince names those that the cluster's own log shows as removed since
// a time. The log is capped, and not every user may read it.
func (s *Source) ShardsRemovedSince(ctx context.Context, since time.Time) (names []string, err error) {
	removals := bson.M{"what": "removeShard", "time": bson.M{"$gte": since}}
	err = s.current("config").Collection("changelog").Distinct(ctx, "details.shard", removals).Decode(&names)
	if err != nil && !Refused(err) {
		return nil, fmt.Errorf("cannot read config.changelog: %w", err)
	}
	return names, nil
}

// OplogSkips reports whether the oplog begins before from and goes on after to,
// with no entry from the one to the other. It is false where it may not be read.
func (s *Source) OplogSkips(ctx context.Context, from, to cdc.Time) (bool, error) {
	if s.Mongos {
		return false, nil
	}
	oplog := s.current("local").Collection("oplog.rs")
	var next, oldest oplogEntry
	first := options.FindOne().SetHint(bson.M{"$natural": 1}).SetProjection(bson.M{"ts": 1})
	err := oplog.FindOne(ctx, bson.M{"ts": bson.M{"$gte": from}}, first).Decode(&next)
	if err == nil && next.Time.After(to) {
		// This comes second, so that entries which are cut off meanwhile are no hole.
		err = oplog.FindOne(ctx, bson.D{}, first).Decode(&oldest)
	}
	if Refused(err) || errors.Is(err, mongo.ErrNoDocuments) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("cannot read the oplog: %w", err)
	}
	return next.Time.After(to) && oldest.Time.Before(from), nil
}

// current returns a database as the primary has it, where there is one.
func (s *Source) current(database string) *mongo.Database {
	return s.Database.Client().Database(database, options.Database().SetReadPreference(readpref.PrimaryPreferred()).SetReadConcern(readconcern.Local()))
}

// OplogStart returns the time of the oldest oplog entry. It fails through
// mongos, and for a user who may not read the local database.
func (s *Source) OplogStart(ctx context.Context) (bson.Timestamp, error) {
	entry, err := s.oldestOplogEntry(ctx)
	return entry.Time, err
}

// InitiatedAt returns when the replica set was formed, if its oplog still begins
// there and may be read. Otherwise it returns zero.
func (s *Source) InitiatedAt(ctx context.Context) bson.Timestamp {
	if entry, err := s.oldestOplogEntry(ctx); err == nil && entry.Initiates {
		return entry.Time
	}
	return bson.Timestamp{}
}

type oplogEntry struct {
	Time bson.Timestamp `bson:"ts"`
	// Initiates marks the note with which a new replica set begins its oplog.
	Initiates bool `bson:"initiates"`
}

func (s *Source) oldestOplogEntry(ctx context.Context) (entry oplogEntry, err error) {
	initiates := bson.M{"$eq": bson.A{bson.A{"$op", "$o.msg"}, bson.A{"n", "initiating set"}}}
	oldest := options.FindOne().SetSort(bson.M{"$natural": 1}).SetProjection(bson.M{"ts": 1, "initiates": initiates})
	err = s.Database.Client().Database("local").Collection("oplog.rs").FindOne(ctx, bson.D{}, oldest).Decode(&entry)
	return entry, err
}
