package snapshot

import (
	"context"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

var maxKey = cdc.Bound(cdc.AppendIDKey(nil, bson.RawValue{Type: bson.TypeMaxKey}))

func isMaxKey(b cdc.Bound) bool { return cdc.ID(bson.Raw(b)).Type == bson.TypeMaxKey }

// upTo returns the query that reads from the range's start up to end, or as far
// as one query can if end is nil, and what is left of the range after that.
//
// MaxKey is a legal _id that no span reaches: the server takes it as the
// exclusive max of a span that has only a min, and refuses it as a min. So it
// gets a last query of its own.
func (s *Scan) upTo(end cdc.Bound) (query mongodb.Query, rest cdc.Range) {
	query = mongodb.Query{Namespace: s.Collection.Namespace, After: s.After, Filter: s.Filter}
	if isMaxKey(s.Range.From) {
		query.Filter, query.Options = bson.D{{Key: "_id", Value: bson.MaxKey{}}}, options.Find()
		if s.Filter != nil {
			query.Filter = append(query.Filter, bson.E{Key: "$and", Value: bson.A{s.Filter}})
		}
		return query, cdc.Range{Finished: true}
	}
	if end == nil && s.Range.From != nil && s.Range.To == nil {
		end = maxKey
	}
	if end == nil {
		query.Options = s.span(s.Range.To)
		return query, cdc.Range{Finished: true}
	}
	query.Options = s.span(end)
	return query, cdc.Range{From: end, To: s.Range.To}
}

// boundAfter returns the _id that lies n documents into the range, if any does.
func (s *Scan) boundAfter(ctx context.Context, n int64) (bound cdc.Bound, err error) {
	opts := s.span(s.Range.To).SetProjection(idIndex).SetSkip(n).SetLimit(1)
	err = s.Source.FindIn(ctx, s.Collection.UUID, mongodb.Query{Namespace: s.Collection.Namespace, After: s.After, Unfiltered: true, Options: opts}, func(cursor *mongo.Cursor) error {
		if cursor.Next(ctx) {
			bound = cdc.AppendIDKey(nil, cdc.ID(cursor.Current))
		}
		return nil
	})
	return bound, err
}

func (s *Scan) span(end cdc.Bound) *options.FindOptionsBuilder {
	opts := options.Find().SetHint(idIndex)
	if s.Range.From != nil {
		opts.SetMin(bson.Raw(s.Range.From))
	}
	if end != nil {
		opts.SetMax(bson.Raw(end))
	}
	if s.Source.Mongos {
		// Otherwise results come shard by shard, and the last key says nothing.
		opts.SetSort(idIndex)
	}
	return opts
}
