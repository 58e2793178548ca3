// Package store is the collection that the outbox, the audit trail and the
// mongodb cache keep their records in: how it is named and opened, how a record
// is written once, and where content goes that is too large for a record. What
// a record holds belongs to its callers.
package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/semaphore"

	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

const (
	fieldDatabase   = "database"
	fieldCollection = "collection"
)

// Fields declares the connection, the database and the collection.
func Fields(defaultCollection string) []*service.ConfigField {
	return append(connection.Fields(),
		service.NewStringField(fieldDatabase).
			Description("The database that holds the records."),
		service.NewStringField(fieldCollection).
			Description("The collection that holds the records.").
			Default(defaultCollection),
	)
}

// Store is one collection of records. It is safe for concurrent use.
type Store struct {
	writer     connection.Writer // has no collections unless Own was called
	database   string
	collection string

	lock   *semaphore.Weighted // a mutex whose waiters keep their deadlines
	client *mongo.Client       // nil until Open succeeds
}

// New does not connect: a server that is down must not stop the process.
func New(server connection.Config, database, collection string) *Store {
	return &Store{writer: connection.Writer{Server: server}, database: database, collection: collection, lock: semaphore.NewWeighted(1)}
}

// NewReader reads Fields, for a component that only reads.
func NewReader(conf *service.ParsedConfig) (*Store, error) {
	server, serverErr := connection.Parse(conf)
	database, databaseErr := conf.FieldString(fieldDatabase)
	collection, collectionErr := conf.FieldString(fieldCollection)
	if err := errors.Join(serverErr, databaseErr, collectionErr); err != nil {
		return nil, err
	}
	if database == "" || collection == "" {
		return nil, errors.New("database and collection must not be empty: name the place for the records")
	}
	if strings.ContainsAny(database, `/\. "$`+"\x00") || strings.ContainsAny(collection, "$\x00") {
		return nil, fmt.Errorf(`%q.%q is no name that MongoDB takes: a database's has none of / \ . " $ or a space, and a collection's no $`, database, collection)
	}
	return New(server, database, collection), nil
}

// NewWriter reads Fields, for a component that writes to the collection, its
// parts and its siblings with the given suffixes.
func NewWriter(conf *service.ParsedConfig, res *service.Resources, suffixes ...string) (*Store, error) {
	s, err := NewReader(conf)
	if err != nil {
		return nil, err
	}
	s.Own(res, append(suffixes, partsSuffix)...)
	return s, nil
}

// Checking adds the checks of Fields to a parser of a component's other fields, for lint.With.
func Checking[T any](parse func(*service.ParsedConfig) (T, error)) func(*service.ParsedConfig) (T, error) {
	return func(conf *service.ParsedConfig) (T, error) {
		_, storeErr := NewReader(conf)
		parsed, err := parse(conf)
		return parsed, errors.Join(storeErr, err)
	}
}

// Own prepares a store that is not open yet for writing. It uses the primary, and
// keeps patterns from capturing the collection and its siblings with the given suffixes.
func (s *Store) Own(res *service.Resources, suffixes ...string) {
	s.writer.Server, s.writer.Collections = s.writer.Server.OnPrimary(), []string{s.collection}
	for _, suffix := range suffixes {
		s.writer.Collections = append(s.writer.Collections, s.collection+suffix)
	}
	connection.OwnIn(res, s.database).Add(&s.writer)
}

// Open returns the collection, and connects first if need be. Whatever the URL
// says, it reads and writes with majority concern: an ack must outlive an
// election, and a record that may yet be rolled back must not be handed on.
func (s *Store) Open(ctx context.Context) (*mongo.Collection, error) {
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer s.lock.Release(1)
	if s.client == nil {
		client, err := s.writer.Open(ctx)
		if err != nil {
			return nil, err
		}
		s.client = client
	}
	majority := options.Database().SetReadConcern(readconcern.Majority()).SetWriteConcern(writeconcern.Majority())
	return s.client.Database(s.database, majority).Collection(s.collection), nil
}

// OpenIndexed is Open, and creates the indexes that are missing.
func (s *Store) OpenIndexed(ctx context.Context, indexes ...mongo.IndexModel) (*mongo.Collection, error) {
	coll, err := s.Open(ctx)
	if err != nil {
		return nil, err
	}
	for _, index := range indexes {
		if _, err := coll.Indexes().CreateOne(ctx, index); err != nil && !existsUnderAnotherName(err) {
			return nil, fmt.Errorf("create the index %v on %s.%s (it needs the readWrite role, and no index that conflicts with it): %w",
				index.Keys, s.database, s.collection, err)
		}
	}
	return coll, nil
}

// The code alone also stands for an index with other options, which will not do.
func existsUnderAnotherName(err error) bool {
	const indexOptionsConflict = 85
	var server mongo.ServerError
	return errors.As(err, &server) && server.HasErrorCodeWithMessage(indexOptionsConflict, "already exists with a different name")
}

// Close disconnects.
func (s *Store) Close(ctx context.Context) error {
	// A forced shutdown comes with a finished context, and must close the sockets too.
	if err := s.lock.Acquire(context.WithoutCancel(ctx), 1); err != nil {
		return err
	}
	defer s.lock.Release(1)
	if s.client == nil {
		return nil
	}
	client := s.client
	s.client = nil
	return client.Disconnect(ctx)
}

// Sibling is the collection whose name is that of coll and then the suffix.
func Sibling(coll *mongo.Collection, suffix string) *mongo.Collection {
	return coll.Database().Collection(coll.Name() + suffix)
}
