// Package mongodb is the deployment as the workers see it: what it can do, what
// its collections are, and reads that are at least as new as a time. It only
// ever reads.
package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// Options says what is read, and how.
type Options struct {
	Connection connection.Config
	Scope      cdc.Scope
	// Own is what this process writes to, which no pattern captures.
	Own *connection.Own

	Mode         cdc.DocumentMode
	FullDocument cdc.FullDocument
	Exclusions   exclude.ByCollection
	// Filters has nil for a collection that is read whole.
	Filters cdc.PerCollection[*Filter]
	// IgnoredUpdates holds the paths whose updates give no change.
	IgnoredUpdates exclude.ByCollection
	// Mapped are the names that map_fields has, for Review.
	Mapped []string
	// NeedsShardKeys refuses a collection whose shard key the user may not learn.
	NeedsShardKeys bool

	// BatchSize is the most documents of a reply, and MaxWait the longest poll.
	BatchSize int
	MaxWait   time.Duration
	// BatchGrows lets New raise BatchSize, so that a reply is worth a long round trip.
	BatchGrows bool
	// MaxCursors bounds the cursors of the stream, and the queries of a lookup.
	MaxCursors int
}

// Source is one connection's view of the deployment. It is safe for concurrent use.
type Source struct {
	Options
	// Database is the captured one, or admin where they are captured by pattern.
	Database *mongo.Database
	Version  Version
	// Mongos is set for a sharded cluster.
	Mongos bool
	// RoundTrip is how long the server took to answer a command that is no work.
	RoundTrip time.Duration

	// preferred is the server that reads go to, or nil for any.
	preferred atomic.Pointer[string]

	mu          sync.Mutex
	collections map[cdc.Namespace]*cdc.Collection
	forgets     atomic.Uint64
}

// Version is a server's major, minor and patch number.
type Version [3]int

// AtLeast reports whether v is the given version or a later one.
func (v Version) AtLeast(least ...int) bool { return slices.Compare(v[:], least) >= 0 }

func (v Version) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

// New checks that the deployment behind client can serve opts.
func New(ctx context.Context, client *mongo.Client, opts Options) (*Source, error) {
	watched := opts.Scope.Database
	if len(opts.Scope.Databases.Texts) > 0 {
		watched = admin
	}
	s := &Source{
		Options:     opts,
		Database:    client.Database(watched, options.Database().SetReadConcern(readconcern.Majority())),
		collections: map[cdc.Namespace]*cdc.Collection{},
	}
	deployment, err := opts.Connection.Describe(ctx, client)
	if err != nil {
		return nil, err
	}
	var build struct {
		Version []int `bson:"versionArray"`
	}
	asked := time.Now()
	if err := s.Command(ctx, s.Database.Name(), bson.D{{Key: "buildInfo", Value: 1}}, &build); err != nil {
		return nil, fmt.Errorf("cannot ask MongoDB for its version: %w", err)
	}
	s.RoundTrip = time.Since(asked)
	if s.BatchGrows {
		// The server then takes about as long to fill a reply as the network to carry it.
		const perDocument, most = 2 * time.Microsecond, 20_000
		s.BatchSize = max(s.BatchSize, int(min(s.RoundTrip/perDocument, most)))
	}
	copy(s.Version[:], build.Version)
	if s.Mongos = deployment.Mongos(); s.Mongos {
		// A start lasts a whole poll there, and so does each check for a silent shard.
		s.MaxWait = min(s.MaxWait, time.Second)
	}

	if deployment.SetName == "" && !s.Mongos {
		return nil, errors.New("MongoDB is a standalone server, which has no change stream: restart it with --replSet rs0 and run rs.initiate(); one member is enough")
	}
	if opts.FullDocument.UsesImages() && !s.Version.AtLeast(6) {
		return nil, fmt.Errorf("%s needs MongoDB 6.0 or later, and the server is %s: upgrade it, or use %s", s.ImageSetting(), s.Version, cdc.UpdateLookup)
	}
	if err := opts.Own.Locate(ctx, opts.Connection, client, deployment, s.matches); err != nil {
		return nil, err
	}
	return s, nil
}

// ImageSetting names the field and value that ask for pre- and post-images.
func (o *Options) ImageSetting() string {
	if o.Mode == cdc.ChangeEvent {
		return "full_document: " + string(o.FullDocument)
	}
	return "document_mode: " + string(o.Mode)
}

// Captures reports whether a collection is in the scope and not this process's own.
func (s *Source) Captures(ns cdc.Namespace) bool {
	return s.names(ns) || s.Scope.Captures(ns) && !s.Own.Has(s.Connection, ns)
}

// names reports whether a collection is captured with the help of no pattern.
func (s *Source) names(ns cdc.Namespace) bool {
	return ns.Database == s.Scope.Database && s.Scope.Lists(ns)
}

func (s *Source) matches(ns cdc.Namespace) bool { return s.Scope.Captures(ns) && !s.names(ns) }

// DatabaseOf returns the database of a collection.
func (s *Source) DatabaseOf(ns cdc.Namespace) *mongo.Database {
	if ns.Database == s.Database.Name() {
		return s.Database
	}
	return s.Database.Client().Database(ns.Database, options.Database().SetReadConcern(readconcern.Majority()))
}

// Command runs a command on a database, under the URL's read preference,
// and decodes its reply into the struct that reply points to.
func (s *Source) Command(ctx context.Context, database string, command bson.D, reply any) error {
	return s.Database.Client().Database(database).RunCommand(s.routed(ctx), command, options.RunCmd().SetReadPreference(s.Connection.ReadPreference())).Decode(reply)
}

// Now returns the latest cluster time that the server knows of.
func (s *Source) Now(ctx context.Context) (bson.Timestamp, error) {
	var reply struct {
		Gossip struct {
			ClusterTime bson.Timestamp `bson:"clusterTime"`
		} `bson:"$clusterTime"`
	}
	if err := s.Command(ctx, s.Database.Name(), bson.D{{Key: "ping", Value: 1}}, &reply); err != nil {
		return bson.Timestamp{}, fmt.Errorf("cannot ask MongoDB for its cluster time: %w", err)
	}
	if reply.Gossip.ClusterTime.IsZero() {
		return s.streamTime(ctx)
	}
	return reply.Gossip.ClusterTime, nil
}

// streamTime is Now for a server that leaves the time out of its replies, as one
// does that has no key to sign it with. A new change stream begins a tick after it.
func (s *Source) streamTime(ctx context.Context) (bson.Timestamp, error) {
	stream, err := s.Watch(s.routed(ctx), mongo.Pipeline{}, options.ChangeStream().SetBatchSize(0))
	if err != nil {
		return bson.Timestamp{}, s.Explain(fmt.Errorf("cannot ask MongoDB for its cluster time: %w", err))
	}
	defer Release(ctx, stream.Close)
	at := cdc.PositionOf(stream.ResumeToken()).Timestamp()
	if at.IsZero() {
		return at, errors.New("the server has no cluster time, so it is not supported: use MongoDB 4.4 or later, not Amazon DocumentDB or Azure Cosmos DB")
	}
	at.I = max(at.I, 1) - 1
	return at, nil
}
