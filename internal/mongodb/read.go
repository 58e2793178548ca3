package mongodb

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Query is a read of majority-committed documents that are at least as new as
// After, on whichever member serves it. It sees only those that match the
// collection's entry in Options.Filters.
type Query struct {
	Namespace cdc.Namespace
	After     bson.Timestamp
	Filter    bson.D
	Options   *options.FindOptionsBuilder
	// FilteredAs, if set, names the entry that applies in place of the collection's own.
	FilteredAs string
	// Unfiltered applies none. It is for a read of _ids that no message is made of.
	Unfiltered bool
}

// Find runs a query and lends its cursor to read.
func (s *Source) Find(ctx context.Context, q Query, read func(*mongo.Cursor) error) error {
	const codeCursorNotFound, codeQueryPlanKilled, codeCursorKilled = 43, 175, 237
	err := s.find(ctx, q, read)
	if HasCode(err, codeCursorNotFound, codeQueryPlanKilled, codeCursorKilled) {
		return fmt.Errorf("%w: %w", cdc.ErrCursorLost, err)
	}
	return err
}

func (s *Source) find(ctx context.Context, q Query, read func(*mongo.Cursor) error) error {
	session, err := s.Database.Client().StartSession(options.Session().SetCausalConsistency(true))
	if err != nil {
		return err
	}
	defer session.EndSession(ctx)
	if err := session.AdvanceOperationTime(&q.After); err != nil {
		return err
	}
	if q.Filter == nil {
		q.Filter = bson.D{}
	}
	if filter := s.Filters.Of(cmp.Or(q.FilteredAs, q.Namespace.Collection)); filter != nil && !q.Unfiltered {
		q.Filter = bson.D{{Key: "$and", Value: bson.A{q.Filter, filter.Query}}}
	}
	cursor, err := s.DatabaseOf(q.Namespace).Collection(q.Namespace.Collection).Find(mongo.NewSessionContext(s.routed(ctx), session), q.Filter, q.Options)
	if err != nil {
		return s.Explain(err)
	}
	defer Release(ctx, cursor.Close)
	if err := read(cursor); err != nil {
		return err
	}
	return cursor.Err()
}

// Release closes something on the server, also after ctx has ended. It gives up
// soon and in silence, since the server reaps what is left open.
func Release(ctx context.Context, closeIt func(context.Context) error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	_ = closeIt(ctx)
}

// AnyID returns the filter for the documents with any of these _ids.
func AnyID(ids []bson.RawValue) bson.D {
	start, list := bsoncore.AppendArrayStart(make([]byte, 0, 20*len(ids)))
	for i, id := range ids {
		list = cdc.AppendField(list, strconv.Itoa(i), id)
	}
	in := bson.RawValue{Type: bson.TypeArray, Value: cdc.EndDocument(list, start)}
	return bson.D{{Key: "_id", Value: bson.D{{Key: "$in", Value: in}}}}
}
