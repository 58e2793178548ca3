package connection

import (
	"context"
	"slices"

	"go.mongodb.org/mongo-driver/v2/mongo"
)

// Sees reports whether c leads to the deployment that holds written, which
// writer has opened. Addresses cannot prove that, since a server has many, and two
// may each call themselves localhost. The UUIDs of their collections do, so if
// the database has none on either, written is created.
func (c Config) Sees(ctx context.Context, writer Config, written *mongo.Collection) (bool, error) {
	client, err := c.Open(ctx)
	if err != nil {
		return false, err
	}
	defer func() { _ = client.Disconnect(ctx) }()
	ours, err := c.Describe(ctx, client)
	if err != nil {
		return false, err
	}
	db := written.Database()
	theirs, err := writer.Describe(ctx, db.Client())
	if err != nil || ours.SetName != theirs.SetName || !ours.mayBe(theirs) {
		return false, err
	}
	for {
		// The writer goes first, so that a collection created meanwhile proves nothing.
		there, err := ListCollections(ctx, db, nil)
		if err != nil {
			return false, err
		}
		there = slices.DeleteFunc(there, func(l Listed) bool { return l.Info.UUID.IsZero() })
		if len(there) == 0 {
			if err := db.CreateCollection(ctx, written.Name()); err != nil {
				return false, err
			}
			continue
		}
		here, err := ListCollections(ctx, client.Database(db.Name()), nil)
		return slices.ContainsFunc(here, func(a Listed) bool {
			return slices.ContainsFunc(there, func(b Listed) bool { return a.Info.UUID.Equal(b.Info.UUID) })
		}), err
	}
}
