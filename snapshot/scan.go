package snapshot

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/source"
)

const (
	codeCursorNotFound  = 43
	codeQueryPlanKilled = 175
	codeCursorKilled    = 237

	// A filtered scan goes in strides, so that it ends its turn on time and
	// records its progress even if nothing matches.
	strideBytes = 32 << 20
	// The shortest stride is longer than any run of twins.
	shortestStride, longestStride = 128, 20_000
)

var errTurnOver = errors.New("the turn is over")

// Page is a run of documents in _id order, possibly empty.
type Page struct {
	Documents []bson.Raw
	// Rest is what is left of the range after them.
	Rest checkpoint.Range
	// Skipped counts, roughly, the documents that the filter passed over.
	Skipped int64

	slab *source.Slab
}

// Release ends the use of the page's documents.
func (p *Page) Release() { p.slab.Release() }

// Scan reads one range for one turn. It walks the _id index with min and max,
// because a comparison such as $gte matches only values of its own type.
type Scan struct {
	Source     *source.Source
	Collection *source.Collection
	Range      checkpoint.Range
	Filter     bson.D // nil reads every document
	// After is a cluster time that every document is at least as new as.
	After bson.Timestamp
	// Until ends the turn, at the first page after which the range has shrunk.
	Until time.Time
	// PageBytes and AverageBytes set the size of the first page.
	PageBytes, AverageBytes int

	emit     func(Page) error
	sizer    source.Sizer
	advanced bool
}

// Past returns what is left of r once the document with this _id is delivered.
// Where twins may follow, the rest begins with that _id again.
func Past(r checkpoint.Range, coll *source.Collection, id checkpoint.Bound) checkpoint.Range {
	return checkpoint.Range{From: id, Past: !coll.MayHaveTwins(), To: r.To}
}

// Run passes pages to emit until the range is finished or the turn is over. A
// dead cursor only ends the turn: the next one goes on from the last key.
func (s *Scan) Run(ctx context.Context, emit func(Page) error) error {
	s.emit = emit
	s.sizer = source.NewSizer(s.PageBytes, s.Source.Conf.ReadBatchSize)
	s.sizer.Observe(1, s.AverageBytes)
	var err error
	for err == nil && !s.Range.Finished {
		err = s.stride(ctx)
	}
	if err == nil || errors.Is(err, errTurnOver) || s.advanced && source.HasCode(err, codeCursorNotFound, codeQueryPlanKilled, codeCursorKilled) {
		return nil
	}
	return fmt.Errorf("cannot copy collection %q: %w", s.Collection.Name, err)
}

// stride reads to the range's end or, under a filter, to a nearer bound.
func (s *Scan) stride(ctx context.Context) error {
	length := int64(min(max(strideBytes/max(1, s.AverageBytes), shortestStride), longestStride))
	var nearer checkpoint.Bound
	if s.Filter != nil && !isMaxKey(s.Range.From) {
		var err error
		if nearer, err = s.boundAfter(ctx, length); err != nil {
			return err
		}
	}
	query, rest := s.upTo(nearer)
	query.Options.SetBatchSize(s.sizer.BatchSize())

	var last Page
	read := int64(0)
	err := s.Source.Find(ctx, query, func(cursor *mongo.Cursor) error {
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
			page.Rest = Past(s.Range, s.Collection, source.AppendIDKey(nil, source.ID(docs[len(docs)-1])))
			if err := s.send(page); err != nil {
				return err
			}
		}
	})
	if err != nil {
		return err
	}
	if last.Rest = rest; nearer != nil {
		last.Skipped = max(0, length-read)
	}
	return s.send(last)
}

// nextPage returns the documents of the server's next reply.
func (s *Scan) nextPage(ctx context.Context, cursor *mongo.Cursor) Page {
	var docs []bson.Raw
	slab := s.Source.NewSlab()
	cursor.SetBatchSize(s.sizer.BatchSize())
	for cursor.Next(ctx) {
		left := cursor.RemainingBatchLength()
		if docs == nil {
			docs = make([]bson.Raw, 0, left+1)
		}
		delivered := len(docs) == 0 && s.Range.Past && source.SameValue(source.ID(cursor.Current), source.ID(bson.Raw(s.Range.From)))
		if !delivered {
			docs = append(docs, slab.Keep(cursor.Current))
		}
		if left == 0 {
			break
		}
	}
	s.sizer.Observe(len(docs), slab.Bytes)
	return Page{Documents: docs, slab: slab}
}

func (s *Scan) send(page Page) error {
	s.advanced = s.advanced || !source.SameValue(source.ID(bson.Raw(page.Rest.From)), source.ID(bson.Raw(s.Range.From)))
	s.Range = page.Rest
	if err := s.emit(page); err != nil {
		return err
	}
	if s.advanced && time.Now().After(s.Until) {
		return errTurnOver
	}
	return nil
}
