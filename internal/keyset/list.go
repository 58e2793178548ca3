package keyset

import (
	"context"
	"errors"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// Source is the deployment, as far as keys are concerned. Its reads are no older
// than the description they are given, see only what a filter lets through, and
// return cdc.ErrReplaced if another collection has the name.
type Source interface {
	Now(ctx context.Context) (cdc.Time, error)
	List(ctx context.Context) ([]*cdc.Collection, error)
	Refresh(ctx context.Context, ns cdc.Namespace) (*cdc.Collection, error)
	// EachKey lends every document, with at least its key fields, until take fails.
	EachKey(ctx context.Context, coll *cdc.Collection, take func(cdc.Document) error) error
	// WithIDs does the same for the documents with the _id of one of the keys, as
	// they are no earlier than after. If whole, it lends all their fields.
	WithIDs(ctx context.Context, coll *cdc.Collection, keys []cdc.Document, after cdc.Time, whole bool, take func(cdc.Document) error) error
}

// errFull says that the log has reached the size at which it was to stop.
var errFull = errors.New("the remembered keys are too many")

// writer appends keys in groups, until the log's Bytes pass limit.
type writer struct {
	log   *Log
	limit int64

	keys    []namedKey
	size    int
	end     cdc.Mark
	tooLong int
	// damaged says that a piece to carry could not be read.
	damaged bool
}

func (w *writer) add(ns cdc.Namespace, key cdc.Document) {
	w.keys, w.size = append(w.keys, namedKey{Namespace: ns, BSON: string(key)}), w.size+len(key)
}

func (w *writer) flushIfLarge(ctx context.Context) error {
	const groupBytes = 512 << 10
	if w.size < groupBytes {
		return nil
	}
	return w.flush(ctx)
}

func (w *writer) flush(ctx context.Context) error {
	end, tooLong, err := w.log.add(ctx, w.keys)
	w.keys, w.size, w.end, w.tooLong = w.keys[:0], 0, end, w.tooLong+tooLong
	if err == nil && end.Bytes > w.limit {
		return errFull
	}
	return err
}

// outcome tells of the work that has ended with err. A full log is no failure.
func (w *writer) outcome(err error) (engine.KeyLog, error) {
	log := engine.KeyLog{End: w.end, TooLong: w.tooLong > 0, Damaged: w.damaged, Full: errors.Is(err, errFull)}
	if log.Full {
		return log, nil
	}
	return log, err
}

// list appends the keys of every captured collection, until the log's Bytes pass limit.
func (l *Log) list(ctx context.Context, src Source, limit int64) (listing engine.SourceKeysListed, err error) {
	if listing.From, err = l.cut(ctx); err != nil {
		return listing, err
	}
	if listing.Collections, err = src.List(ctx); err != nil {
		return listing, err
	}
	w := writer{log: l, limit: limit}
	for i := 0; i < len(listing.Collections) && err == nil; i++ {
		listing.Collections[i], err = w.list(ctx, src, listing.Collections[i])
	}
	if err == nil {
		err = w.flush(ctx)
	}
	if err == nil {
		listing.SeenAt, err = src.Now(ctx)
	}
	listing.Log, err = w.outcome(err)
	return listing, err
}

// list lists whatever has a collection's name, and returns its description.
func (w *writer) list(ctx context.Context, src Source, coll *cdc.Collection) (_ *cdc.Collection, err error) {
	const mostTries = 3
	var key []byte
	for try := 1; coll.Exists(); try++ {
		err = src.EachKey(ctx, coll, func(doc cdc.Document) error {
			key = coll.AppendKey(key[:0], doc)
			w.add(coll.Namespace, key)
			return w.flushIfLarge(ctx)
		})
		if try == mostTries || !errors.Is(err, cdc.ErrReplaced) && !errors.Is(err, cdc.ErrCursorLost) {
			return coll, err
		}
		if coll, err = src.Refresh(ctx, coll.Namespace); err != nil {
			return nil, err
		}
	}
	return coll, nil
}

// carry appends again, from the pieces first through last, the keys of the
// collections that keep names, until the log's Bytes pass limit.
func (l *Log) carry(ctx context.Context, first, last int64, keep func(cdc.Namespace) bool, limit int64) (carried engine.KeysTended, err error) {
	w := writer{log: l, limit: limit}
	var judged cdc.Namespace
	kept := false
	for c := (cursor{log: l, number: first}); c.number <= last && err == nil; {
		err = c.read(ctx, func(ns cdc.Namespace, key cdc.Document) {
			if ns != judged {
				judged, kept = ns, keep(ns)
			}
			if kept {
				w.add(ns, key)
				carried.Carried++
			}
		})
		if errors.Is(err, errDamaged) {
			w.damaged, err = true, nil
		}
		if err == nil {
			err = w.flushIfLarge(ctx)
		}
	}
	if err == nil {
		err = w.flush(ctx)
	}
	carried.Log, err = w.outcome(err)
	return carried, err
}
