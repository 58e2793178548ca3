package mongodb

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
)

// admin is the database on which a change stream of the whole deployment is opened.
const admin = "admin"

// WatchesDeployment reports whether Watch is on every database.
func (s *Source) WatchesDeployment() bool { return s.Database.Name() == admin }

// Watch opens a change stream that covers all the captured databases.
func (s *Source) Watch(ctx context.Context, pipeline mongo.Pipeline, opts *options.ChangeStreamOptionsBuilder) (*mongo.ChangeStream, error) {
	if s.WatchesDeployment() {
		// Client.Watch does the same, but takes no read preference of its own.
		opts.SetCustomPipeline(bson.M{"allChangesForCluster": true})
	}
	return s.Database.Watch(ctx, pipeline, opts)
}

// OnAnyMember returns a Source whose Watch takes the primary, or whichever member
// a route names. It has no catalog.
func (s *Source) OnAnyMember() *Source { return s.onAnyMember(s.Database.Name()) }

// OnDeployment is OnAnyMember with a Watch on every database.
func (s *Source) OnDeployment() *Source { return s.onAnyMember(admin) }

func (s *Source) onAnyMember(database string) *Source {
	opts := options.Database().SetReadConcern(readconcern.Majority()).SetReadPreference(readpref.PrimaryPreferred())
	return &Source{Options: s.Options, Database: s.Database.Client().Database(database, opts), Version: s.Version, Mongos: s.Mongos}
}
