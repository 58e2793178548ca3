package changestream

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const (
	// More queries at once cost the server more, so they grow only with the round trip.
	fewestQueries, mostQueries = 4, 16
	// queryIDs is the most _ids of one query, which has one of the server's threads.
	queryIDs = 1000
	// mostSearches ends the pursuit of a collection that is renamed again and again.
	mostSearches = 3
)

var errTooLarge = errors.New("the documents exceed a page")

// lookup finds the current documents of many changes with a few queries, side
// by side. The server's own updateLookup runs one query for each event, on
// the stream's single thread.
type lookup struct {
	src *mongodb.Source
	// limit is the most bytes of documents held for one part of a page.
	limit   int
	sizer   mongodb.Sizer
	locator *locator
}

func newLookup(src *mongodb.Source, target int) lookup {
	return lookup{
		src: src, limit: 2 * target, sizer: mongodb.NewSizer(target, (pagesAhead+1)*src.BatchSize),
		locator: &locator{src: src, moved: map[identity]location{}},
	}
}

// documents is what a lookup found.
type documents struct {
	byCollection map[identity]*wanted
	scratch      []byte
}

// wanted is one collection's share of a lookup.
type wanted struct {
	ids []bson.RawValue
	// since is the time of the first change.
	since     bson.Timestamp
	keyFields []string
	// slots maps a comparable _id to its index in ids and in matches.
	slots   map[string]int
	matches [][]bson.Raw
}

// query is the slots of a wanted from first up to end.
type query struct {
	*wanted
	first, end int
}

// of returns the documents that have a change's _id: one or none, except where
// shards hold twins.
func (d *documents) of(c *change) []bson.Raw {
	w := d.byCollection[c.identity()]
	d.scratch = cdc.AppendComparable(d.scratch[:0], cdc.ID(c.Key))
	return w.matches[w.slots[string(d.scratch)]]
}

// prefix looks up the documents of as many leading changes as fit in a page, and
// returns how many changes that is. A thousand small updates can stand for
// gigabytes, so a lookup that outgrows the limit is abandoned for a smaller one.
func (l *lookup) prefix(ctx context.Context, changes []change, needed func(*change) bool) (int, *documents, error) {
	for {
		n, ids, found := gather(changes, needed, l.sizer.Next())
		if ids == 0 {
			return n, found, nil
		}
		l.locator.forgetBefore(changes[0].Time)
		var after bson.Timestamp
		for i := range changes[:n] {
			if changes[i].Time.After(after) {
				after = changes[i].Time
			}
		}
		var count, size atomic.Int64
		fits := func(doc bson.Raw) bool {
			count.Add(1)
			return size.Add(int64(len(doc))) <= int64(l.limit) || ids == 1
		}
		group, groupCtx := errgroup.WithContext(ctx)
		group.SetLimit(min(fewestQueries+int(l.src.RoundTrip/time.Millisecond), mostQueries, l.src.MaxCursors))
		for collection, w := range found.byCollection {
			w.matches = make([][]bson.Raw, len(w.ids))
			for first, step := 0, min(queryIDs, l.src.BatchSize); first < len(w.ids); first += step {
				q := query{wanted: w, first: first, end: min(first+step, len(w.ids))}
				group.Go(func() error { return l.fetch(groupCtx, collection, after, q, fits) })
			}
		}
		err := group.Wait()
		if errors.Is(err, errTooLarge) {
			// Counting no more documents than _ids makes the next try smaller.
			l.sizer.Observe(min(ids, int(count.Load())), int(size.Load()))
			continue
		}
		l.sizer.Observe(int(count.Load()), int(size.Load()))
		return n, found, err
	}
}

// gather collects up to most distinct _ids, from the first n changes.
func gather(changes []change, needed func(*change) bool, most int) (n, ids int, found *documents) {
	found = &documents{byCollection: map[identity]*wanted{}}
	for ; n < len(changes); n++ {
		c := &changes[n]
		if !needed(c) {
			continue
		}
		id := cdc.ID(c.Key)
		found.scratch = cdc.AppendComparable(found.scratch[:0], id)
		w := found.byCollection[c.identity()]
		if w != nil {
			if _, repeated := w.slots[string(found.scratch)]; repeated {
				continue
			}
		}
		if ids == most {
			break
		}
		if w == nil {
			w = &wanted{slots: map[string]int{}, since: c.Time, keyFields: cdc.FieldNames(c.Key)}
			found.byCollection[c.identity()] = w
		}
		w.slots[string(found.scratch)] = len(w.ids)
		w.ids = append(w.ids, id)
		ids++
	}
	return n, ids, found
}

// fetch reads from the collection that the changes were made in, whatever its name
// is by now. It never reads from another that has taken the name.
func (l *lookup) fetch(ctx context.Context, collection identity, after bson.Timestamp, q query, fits func(bson.Raw) bool) error {
	for searches := 0; ; searches++ {
		clear(q.matches[q.first:q.end])
		at := l.locator.last(collection)
		if at.dropped {
			return nil
		}
		if at.seenAt.After(after) {
			after = at.seenAt
		}
		// What is written under a later name may be excluded under that name alone.
		var excluded *exclude.Paths
		if at.name != collection.name {
			excluded = l.src.Exclusions.Of(at.name.Collection).Union(l.src.Exclusions.Of(at.laterNames...)).Keeping(q.keyFields)
		}
		// One more than can match tells the server that no second reply is needed.
		opts := options.Find().SetBatchSize(int32(q.end-q.first) + 1) //nolint:gosec // A reply holds far fewer than 2^31 events.
		find := mongodb.Query{Namespace: at.name, FilteredAs: collection.name.Collection, After: after, Filter: mongodb.AnyID(q.ids[q.first:q.end]), Options: opts}
		err := l.src.FindIn(ctx, at.uuid, find, func(cursor *mongo.Cursor) error { return q.keep(ctx, cursor, excluded, fits) })
		if err == nil {
			return nil
		}
		if errors.Is(err, cdc.ErrReplaced) && searches < mostSearches {
			err = l.locator.search(ctx, collection, q.since)
		}
		if err != nil && l.src.Filters.Of(collection.name.Collection) != nil {
			err = fmt.Errorf("%w; if its entry in filters fails on a document, mend the document or edit the filter", err)
		}
		if err != nil {
			return fmt.Errorf("cannot look up the updated documents of collection %q: %w", l.src.Name(collection.name), err)
		}
	}
}

// keep files a cursor's documents under their _ids.
func (q query) keep(ctx context.Context, cursor *mongo.Cursor, excluded *exclude.Paths, fits func(bson.Raw) bool) error {
	firsts := make([]bson.Raw, q.end-q.first)
	var slab mongodb.Slab
	var id []byte
	for cursor.Next(ctx) {
		if !fits(cursor.Current) {
			return errTooLarge
		}
		id = cdc.AppendComparable(id[:0], cdc.ID(cursor.Current))
		slot, ok := q.slots[string(id)]
		if !ok || slot < q.first || slot >= q.end {
			// A collation can match another _id, which is another document.
			continue
		}
		doc, err := excluded.Document(cursor.Current)
		if err != nil {
			return err
		}
		if q.matches[slot] == nil {
			q.matches[slot] = firsts[slot-q.first:][:0:1]
		}
		q.matches[slot] = append(q.matches[slot], slab.Keep(doc))
	}
	return nil
}

// choose takes, from the documents with the change's _id, the one with its key.
// One under another key is a twin, or has been moved by a later change.
func (c *change) choose(matches []bson.Raw) {
	c.Document = nil
	for _, doc := range matches {
		if !c.Collection.MayHaveTwins() {
			c.Document = doc
			break
		}
		// A key that lacks a field of the shard key also fits a twin that has it.
		if cdc.HasKey(doc, c.Key) && (c.Document == nil || len(c.Collection.AppendKey(nil, doc)) == len(c.Key)) {
			c.Document = doc
		}
	}
	c.Missing = c.Document == nil
}
