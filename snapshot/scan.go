package snapshot

import (
	"context"
	"errors"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const (
	// A filtered scan goes in strides, so that its turn can end on time and it
	// records its progress even if nothing matches.
	strideBytes = 32 << 20
	// The shortest stride is longer than any run of documents that share an _id across shards.
	shortestStride, longestStride = 128, 20_000
)

// Page is a run of documents in _id order, possibly empty.
type Page struct {
	Documents []bson.Raw
	// Rest is what is left of the range after them.
	Rest cdc.Range
	// Skipped counts, roughly, the documents that the filter passed over.
	Skipped int64
}

// Scan reads one range. It walks the _id index with min and max,
// because a comparison such as $gte matches only values of its own type.
type Scan struct {
	Source     *mongodb.Source
	Collection *cdc.Collection
	Range      cdc.Range
	Filter     bson.D // nil reads every document
	// After is a cluster time that every document is at least as new as.
	After bson.Timestamp
	// PageBytes and AverageBytes set the size of the first page.
	PageBytes, AverageBytes int

	emit  func(Page) error
	sizer mongodb.Sizer
}

// Run passes pages to emit until the range is finished or emit fails. It reads
// only from the collection that was described, and otherwise returns cdc.ErrReplaced.
func (s *Scan) Run(ctx context.Context, emit func(Page) error) (err error) {
	s.emit = emit
	s.sizer = mongodb.NewSizer(s.PageBytes, s.Source.BatchSize)
	s.sizer.Observe(1, s.AverageBytes)
	if !s.Collection.Exists() {
		if err = s.Source.CheckAbsent(ctx, s.Collection.Namespace); err == nil {
			err = s.send(Page{Rest: cdc.Range{Finished: true}})
		}
	}
	for err == nil && !s.Range.Finished {
		err = s.stride(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot copy collection %q: %w", s.Source.Name(s.Collection.Namespace), err)
	}
	return nil
}

// stride reads to the range's end or, under a filter, to a nearer bound.
func (s *Scan) stride(ctx context.Context) error {
	length := int64(min(max(strideBytes/max(1, s.AverageBytes), shortestStride), longestStride))
	var nearer cdc.Bound
	filtered := s.Filter != nil || s.Source.Filters.Of(s.Collection.Collection) != nil
	if filtered && !isMaxKey(s.Range.From) {
		var err error
		if nearer, err = s.boundAfter(ctx, length); err != nil {
			return err
		}
	}
	query, rest := s.upTo(nearer)
	query.Options.SetBatchSize(s.sizer.BatchSize())

	var last Page
	read := int64(0)
	err := s.Source.FindIn(ctx, s.Collection.UUID, query, func(cursor *mongo.Cursor) error {
		for {
			page := s.nextPage(ctx, cursor)
			docs := page.Documents
			read += int64(len(docs))
			if cursor.Err() != nil || cursor.ID() == 0 {
				last = page
				return nil
			}
			if len(docs) == 0 {
				continue
			}
			page.Rest = s.Range.After(cdc.AppendIDKey(nil, cdc.ID(docs[len(docs)-1])), s.Collection)
			if err := s.send(page); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return s.blameFilter(ctx, nearer, err)
	}
	last.Rest = rest
	if nearer != nil {
		last.Skipped = max(0, length-read)
	}
	return s.send(last)
}

// blameFilter marks the server's refusal of a stride if what is left of the stride
// can be read without the filter. No list of codes tells that from an outage.
func (s *Scan) blameFilter(ctx context.Context, end cdc.Bound, err error) error {
	refusal, refused := errors.AsType[mongo.CommandError](err)
	if s.Filter == nil || !refused || refusal.Code == 0 || errors.Is(err, cdc.ErrCursorLost) {
		return err
	}
	unfiltered := *s
	unfiltered.Filter = nil
	query, _ := unfiltered.upTo(end)
	query.Options.SetProjection(idIndex)
	if s.Source.FindIn(ctx, s.Collection.UUID, query, func(cursor *mongo.Cursor) error {
		for cursor.Next(ctx) { // only its error matters
		}
		return nil
	}) != nil {
		return err
	}
	return fmt.Errorf("%w: %w", cdc.ErrFilterFails, err)
}

// nextPage returns the documents of the server's next reply.
func (s *Scan) nextPage(ctx context.Context, cursor *mongo.Cursor) Page {
	var docs []bson.Raw
	var slab mongodb.Slab
	cursor.SetBatchSize(s.sizer.BatchSize())
	for cursor.Next(ctx) {
		left := cursor.RemainingBatchLength()
		if docs == nil {
			docs = make([]bson.Raw, 0, left+1)
		}
		delivered := len(docs) == 0 && s.Range.Past && cdc.SameValue(cdc.ID(cursor.Current), cdc.ID(bson.Raw(s.Range.From)))
		if !delivered {
			docs = append(docs, slab.Keep(cursor.Current))
		}
		if left == 0 {
			break
		}
	}
	s.sizer.Observe(len(docs), slab.Bytes)
	return Page{Documents: docs}
}

func (s *Scan) send(page Page) error {
	s.Range = page.Rest
	return s.emit(page)
}
