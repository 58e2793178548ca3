package verify

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/internal/replica"
	"github.com/mongocdc/mongocdc/schema"
)

const (
	pageDocuments = 1000
	pageBytes     = 4 << 20
	pagesAtOnce   = 4
	// tablesAtOnce overlaps the round trips of small collections, which are nearly all their cost.
	tablesAtOnce = 4
	// So many suspects are settled together, since each time may cost a wait for a checkpoint.
	mostSuspects     = 10_000
	mostSuspectBytes = 4 << 20
)

// check compares one table with the collections that feed it.
type check struct {
	src         *mongodb.Source
	render      render.Options
	initial     *checkpoint.State // as it was before the collections were listed
	follower    *follower
	destination replica.Destination
	table       replica.Table
	sources     []*cdc.Collection
	keysOnly    bool
	limit       int
	// largeScan lets one collection of several pages be scanned at a time, which bounds memory.
	largeScan *sync.Mutex
	// encoders holds *render.Encoder, for their buffers.
	encoders *sync.Pool
}

// pass is one run of a check. Its keys are in their stored form.
type pass struct {
	*check
	repairs bool

	mu     sync.Mutex
	report *tableReport
	// balance has, for each group of keys, the sum of their hashes in the source less
	// that in the destination. Only a group whose sum is not zero can have an extra key.
	balance      map[uint16]uint64
	suspects     []string
	suspectBytes int
}

func (k *check) run(ctx context.Context, repair bool) (*tableReport, error) {
	p := &pass{check: k, repairs: repair, balance: map[uint16]uint64{}, report: &tableReport{Table: k.table.String(), KeysOnly: k.keysOnly}}
	for _, coll := range k.sources {
		if err := p.scan(ctx, coll); err != nil {
			return p.report, err
		}
	}
	if err := p.findExtras(ctx); err != nil {
		return p.report, err
	}
	return p.report, p.settle(ctx, p.suspects)
}

// scan compares every document of a collection with its row.
func (p *pass) scan(ctx context.Context, coll *cdc.Collection) error {
	// A collection that cannot be counted passes for a small one.
	estimate, _ := p.src.DatabaseOf(coll.Namespace).Collection(coll.Collection).EstimatedDocumentCount(ctx)
	large := estimate > pageDocuments
	if large {
		p.largeScan.Lock()
		defer p.largeScan.Unlock()
	}
	bar := progressBar(coll.String(), estimate, large)
	defer bar.Finish() //nolint:errcheck // a bar that cannot be drawn harms nothing
	now, err := p.src.Now(ctx)
	if err != nil {
		return err
	}

	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(pagesAtOnce + 1)
	workers.Go(func() error {
		return p.read(ctx, coll, mongodb.Query{After: now}, func(docs []bson.Raw) error {
			workers.Go(func() error {
				defer bar.Add(len(docs)) //nolint:errcheck // it fails past the estimate
				return p.comparePage(ctx, coll, docs)
			})
			return nil
		})
	})
	return workers.Wait()
}

// read passes the documents that the input would send to use, in pages.
func (k *check) read(ctx context.Context, coll *cdc.Collection, query mongodb.Query, use func([]bson.Raw) error) error {
	query.Namespace = coll.Namespace
	if query.Options == nil {
		query.Options = options.Find()
	}
	query.Options.SetBatchSize(4 * pageDocuments)
	return k.src.Find(ctx, query, func(cursor *mongo.Cursor) error {
		for {
			var docs []bson.Raw
			var slab mongodb.Slab
			for len(docs) < pageDocuments && slab.Bytes < pageBytes && cursor.Next(ctx) {
				docs = append(docs, slab.Keep(cursor.Current))
			}
			if len(docs) == 0 {
				return nil
			}
			if err := use(docs); err != nil {
				return err
			}
		}
	})
}

// rows makes of documents what the input would.
func (k *check) rows(coll *cdc.Collection, docs []bson.Raw) ([]replica.Row, error) {
	content := cdc.Content{Reads: docs, Origin: &cdc.Origin{Collection: coll}, Aliases: k.initial.Aliases}
	encoder, pooled := k.encoders.Get().(*render.Encoder)
	if !pooled {
		opts := k.render
		opts.Mode = cdc.UpdateLookup
		encoder = render.NewEncoder(opts, schema.NewSet())
	}
	defer k.encoders.Put(encoder)
	messages, _, err := encoder.Encode(content, math.MaxInt)
	rows := make([]replica.Row, len(messages))
	for i, m := range messages {
		rows[i] = replica.Row{Key: k.destination.StoredKey(m.Key), Body: m.Body}
	}
	return rows, err
}

func (k *check) agrees(row replica.Row, stored replica.Stored) bool {
	return stored.Exists == (row.Body != nil) && (!stored.Exists || stored.Equal || k.keysOnly)
}

func (p *pass) comparePage(ctx context.Context, coll *cdc.Collection, docs []bson.Raw) error {
	rows, err := p.rows(coll, docs)
	if err != nil {
		return err
	}
	stored, err := p.destination.Compare(ctx, p.table, coll, rows)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.report.Documents += int64(len(rows))
	for i, row := range rows {
		if stored[i].Exists {
			hash := xxhash.Sum64String(row.Key)
			p.balance[uint16(hash)] += hash
		}
		if !p.agrees(row, stored[i]) {
			if err := p.suspect(ctx, row.Key); err != nil {
				return err
			}
		}
	}
	return nil
}

// findExtras lists the destination's keys, and asks the source only about those of a group that is out of balance.
func (p *pass) findExtras(ctx context.Context) error {
	// A key is a suspect only once.
	pending := map[string]bool{}
	for _, key := range p.suspects {
		pending[key] = true
	}
	err := p.destination.Keys(ctx, p.table, p.sources[0], func(keys []string) error {
		for _, key := range keys {
			hash := xxhash.Sum64String(key)
			p.balance[uint16(hash)] -= hash
		}
		return nil
	})
	maps.DeleteFunc(p.balance, func(_ uint16, sum uint64) bool { return sum == 0 })
	if err != nil || len(p.balance) == 0 {
		return err
	}
	return p.destination.Keys(ctx, p.table, p.sources[0], func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(key string) bool { return pending[key] || p.balance[uint16(xxhash.Sum64String(key))] == 0 })
		_, err := p.lookUp(ctx, keys, func(_ *cdc.Collection, rows []replica.Row, _ replica.Time) error {
			for _, row := range rows {
				if row.Body == nil {
					if err := p.suspect(ctx, row.Key); err != nil {
						return err
					}
				}
			}
			return nil
		})
		return err
	})
}

func (p *pass) suspect(ctx context.Context, key string) error {
	p.suspects, p.suspectBytes = append(p.suspects, key), p.suspectBytes+len(key)
	if len(p.suspects) < mostSuspects && p.suspectBytes < mostSuspectBytes {
		return nil
	}
	keys := p.suspects
	p.suspects, p.suspectBytes = nil, 0
	return p.settle(ctx, keys)
}
