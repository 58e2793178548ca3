package mongodb

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"golang.org/x/sync/errgroup"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// listsAtOnce bounds the connections that a listing of many databases takes.
const listsAtOnce = 16

// databases returns the names of the captured ones.
func (s *Source) databases(ctx context.Context) (names []string, err error) {
	if !s.WatchesDeployment() {
		return []string{s.Scope.Database}, nil
	}
	var reply struct {
		Databases []struct {
			Name string `bson:"name"`
		} `bson:"databases"`
	}
	// By default a user who may not list them all is given a part, in silence.
	command := bson.D{{Key: "listDatabases", Value: 1}, {Key: "nameOnly", Value: true}, {Key: "authorizedDatabases", Value: false}}
	if err := s.Database.RunCommand(ctx, command, options.RunCmd().SetReadPreference(readpref.PrimaryPreferred())).Decode(&reply); err != nil {
		return nil, s.Explain(fmt.Errorf("cannot list the databases: %w", err))
	}
	for _, db := range reply.Databases {
		if s.Scope.HasDatabase(db.Name) {
			names = append(names, db.Name)
		}
	}
	return names, nil
}

// readDatabases is readCatalog for every captured database.
func (s *Source) readDatabases(ctx context.Context) ([]*cdc.Collection, error) {
	names, err := s.databases(ctx)
	if err != nil {
		return nil, err
	}
	found := make([][]*cdc.Collection, len(names))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(listsAtOnce)
	for i, name := range names {
		group.Go(func() (err error) {
			found[i], err = s.readCatalog(ctx, cdc.Namespace{Database: name})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(found...), nil
}

// Watched says what the change stream is of, for an error.
func (s *Source) Watched() string {
	if s.WatchesDeployment() {
		return "the deployment"
	}
	return fmt.Sprintf("database %q", s.Database.Name())
}

// Name returns a collection's name for a message, with its database if there may be several.
func (s *Source) Name(ns cdc.Namespace) string {
	if s.WatchesDeployment() {
		return ns.String()
	}
	return ns.Collection
}
