package mongocache

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"golang.org/x/sync/semaphore"

	"github.com/mongocdc/mongocdc/internal/connection"
)

// lazyCollection connects on first use, and again on the next if that fails.
type lazyCollection struct {
	server         connection.Config
	database, name string

	lock *semaphore.Weighted // a mutex whose waiters keep their deadlines
	open *mongo.Collection
}

func newLazyCollection(server connection.Config, database, name string) *lazyCollection {
	return &lazyCollection{server: server, database: database, name: name, lock: semaphore.NewWeighted(1)}
}

func (l *lazyCollection) get(ctx context.Context) (*mongo.Collection, error) {
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.lock.Release(1)
	if l.open == nil {
		client, err := l.server.Open(ctx)
		if err != nil {
			return nil, err
		}
		majority := options.Collection().SetReadConcern(readconcern.Majority()).SetWriteConcern(writeconcern.Majority())
		l.open = client.Database(l.database).Collection(l.name, majority)
	}
	return l.open, nil
}

func (l *lazyCollection) close(ctx context.Context) error {
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.lock.Release(1)
	if l.open == nil {
		return nil
	}
	return l.open.Database().Client().Disconnect(ctx)
}
