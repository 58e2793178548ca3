package mongodb

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Stats is the server's estimate of a collection's size.
type Stats struct {
	Count   int64   `bson:"count,truncate"`
	Average float64 `bson:"avgObjSize"`
	Sharded bool    `bson:"sharded"`
}

// Stats estimates a collection's size. The estimate is zero where the server
// will not give one, as for a custom role without the collStats action; through
// mongos the collection then counts as sharded.
func (s *Source) Stats(ctx context.Context, ns cdc.Namespace) (Stats, error) {
	stats := Stats{Sharded: s.Mongos}
	err := s.Command(ctx, ns.Database, bson.D{{Key: "collStats", Value: ns.Collection}}, &stats)
	if err != nil && !Refused(err) {
		return Stats{}, fmt.Errorf("cannot estimate the size of collection %q: %w", ns.Collection, err)
	}
	return stats, nil
}
