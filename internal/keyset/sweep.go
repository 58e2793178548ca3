package keyset

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// A step stays well within the 16 MB of one query, and within a turn.
const (
	keysPerStep        = 10_000
	bytesPerStep       = 4 << 20
	piecesPerStep      = 64
	collectionsPerStep = 32
)

var errStepFull = errors.New("the documents exceed a step")

// sweep checks remembered keys against the source. A wrong delete destroys a
// user's data, so a key counts as missing only if the source has just been asked
// for its _id, and has no document whose key has the same bytes.
// It is not safe for concurrent use.
type sweep struct {
	src    Source
	cursor cursor
	last   int64
	// covers holds the collections to check, with their descriptions once known.
	covers    map[cdc.Namespace]*cdc.Collection
	pageBytes int

	// read holds the keys that have been read and not yet checked, and rekeyed
	// those whose _id the source has under another key. They begin in the piece from.
	read, rekeyed []run
	from          int64
	passed, done  int64
	// documents is how many are fetched at once.
	documents int
	// existing holds the collections that this step has read. An earlier step's may have been dropped.
	existing []cdc.Namespace
}

// run is keys of one collection.
type run struct {
	namespace cdc.Namespace
	keys      []cdc.Document
}

// newSweep begins to check some collections' keys in the pieces first through last.
// pageBytes bounds the documents of a step.
func (l *Log) newSweep(src Source, first, last int64, collections []cdc.Namespace, pageBytes int) *sweep {
	s := &sweep{src: src, cursor: cursor{log: l, number: first}, last: last, from: first, covers: map[cdc.Namespace]*cdc.Collection{}, pageBytes: pageBytes, documents: 1000}
	for _, ns := range collections {
		s.covers[ns] = nil
	}
	return s
}

// next checks the next keys in the source, as it is no earlier than after. The
// verdict holds only until a change later than that is emitted.
func (s *sweep) next(ctx context.Context, after cdc.Time) (step engine.KeysChecked, err error) {
	if len(s.read)+len(s.rekeyed) == 0 {
		if step.Damaged, err = s.fill(ctx); err != nil {
			return engine.KeysChecked{}, err
		}
	}
	if len(s.rekeyed) > 0 {
		step.Missing, err = s.resend(ctx, after)
	} else {
		step.Missing, err = s.checkRead(ctx, after)
	}
	if err != nil {
		return engine.KeysChecked{}, err
	}
	if len(s.read)+len(s.rekeyed) == 0 {
		s.from, s.done = s.cursor.number, s.passed
	}
	step.Existing, s.existing = s.existing, nil
	step.Piece, step.Done = s.from, s.done
	step.SeenAt, err = s.src.Now(ctx)
	return step, err
}

func (s *sweep) fill(ctx context.Context) (damaged bool, err error) {
	byCollection, count, size := map[cdc.Namespace][]cdc.Document{}, 0, 0
	for pieces := 0; pieces < piecesPerStep && count < keysPerStep && size < bytesPerStep && s.cursor.number <= s.last; pieces++ {
		err := s.cursor.read(ctx, func(ns cdc.Namespace, key cdc.Document) {
			s.passed++
			if _, covered := s.covers[ns]; covered {
				byCollection[ns] = append(byCollection[ns], bytes.Clone(key))
				count, size = count+1, size+len(key)
			}
		})
		if errors.Is(err, errDamaged) {
			damaged = true
		} else if err != nil {
			return false, err
		}
	}
	for _, ns := range slices.SortedFunc(maps.Keys(byCollection), cdc.Namespace.Compare) {
		s.read = append(s.read, run{namespace: ns, keys: byCollection[ns]})
	}
	return damaged, nil
}

// take removes at most n keys from the first run, and no more than a query holds.
func take(runs *[]run, n int) run {
	first, count := &(*runs)[0], 0
	for size := 0; count < min(n, len(first.keys)) && size < bytesPerStep; count++ {
		size += len(first.keys[count])
	}
	taken := run{namespace: first.namespace, keys: first.keys[:count:count]}
	if first.keys = first.keys[count:]; len(first.keys) == 0 {
		*runs = (*runs)[1:]
	}
	return taken
}

func (s *sweep) checkRead(ctx context.Context, after cdc.Time) (all []cdc.Missing, err error) {
	for queries, left := 0, keysPerStep; len(s.read) > 0 && queries < collectionsPerStep && left > 0; queries++ {
		r := take(&s.read, left)
		left -= len(r.keys)
		missing, held, err := s.check(ctx, r, after, false)
		if err != nil {
			return nil, err
		}
		var gone, rekeyed []cdc.Document
		for _, key := range missing.Keys {
			if len(held[cdc.ComparableID(key)]) > 0 {
				rekeyed = append(rekeyed, key)
			} else {
				gone = append(gone, key)
			}
		}
		if len(rekeyed) > 0 {
			s.rekeyed = append(s.rekeyed, run{namespace: r.namespace, keys: rekeyed})
		}
		missing.Keys = gone
		if len(gone) > 0 {
			all = append(all, missing)
		}
	}
	return all, nil
}

// resend checks again some keys whose _id is under another key, and fetches the
// documents. They follow the deletes, for a destination that goes by _id.
func (s *sweep) resend(ctx context.Context, after cdc.Time) ([]cdc.Missing, error) {
	r := take(&s.rekeyed, s.documents)
	missing, held, err := s.check(ctx, r, after, true)
	if errors.Is(err, errStepFull) {
		s.rekeyed, s.documents = slices.Insert(s.rekeyed, 0, r), len(r.keys)/2
		return nil, nil
	}
	for _, key := range missing.Keys {
		id := cdc.ComparableID(key)
		missing.Documents = append(missing.Documents, held[id]...)
		delete(held, id)
	}
	return []cdc.Missing{missing}, err
}

// check returns the keys that no document has, each once, and the documents with their _ids.
func (s *sweep) check(ctx context.Context, r run, after cdc.Time, whole bool) (missing cdc.Missing, held map[string][]cdc.Document, err error) {
	coll := s.covers[r.namespace]
	if coll == nil {
		if coll, err = s.src.Refresh(ctx, r.namespace); err != nil {
			return cdc.Missing{}, nil, err
		}
		s.covers[r.namespace] = coll
	}
	absent := make(map[string]bool, len(r.keys))
	for _, key := range r.keys {
		absent[string(key)] = true
	}
	var (
		found       []cdc.Document
		copies, key []byte
	)
	err = s.src.WithIDs(ctx, coll, r.keys, after, whole, func(doc cdc.Document) error {
		if whole && len(copies)+len(doc) > s.pageBytes && len(r.keys) > 1 {
			return errStepFull
		}
		key, copies = coll.AppendKey(key[:0], doc), append(copies, doc...)
		found = append(found, slices.Clip(copies[len(copies)-len(doc):]))
		delete(absent, string(key))
		return nil
	})
	if err != nil {
		return cdc.Missing{}, nil, fmt.Errorf("cannot check the keys of collection %q: %w", r.namespace.Collection, err)
	}
	if coll.Exists() {
		s.existing = append(s.existing, r.namespace)
	}

	missing.Collection, held = coll, map[string][]cdc.Document{}
	for _, key := range r.keys {
		if absent[string(key)] {
			delete(absent, string(key))
			missing.Keys, held[cdc.ComparableID(key)] = append(missing.Keys, key), nil
		}
	}
	var id []byte
	for _, doc := range found {
		id = cdc.AppendComparable(id[:0], cdc.ID(doc))
		if same, wanted := held[string(id)]; wanted {
			held[string(id)] = append(same, doc)
		}
	}
	// An index gives every NaN the same bits, which a document_key does not show.
	missing.Keys = slices.DeleteFunc(missing.Keys, func(key cdc.Document) bool {
		return slices.ContainsFunc(held[cdc.ComparableID(key)], func(doc cdc.Document) bool { return sameText(key, coll.AppendKey(nil, doc)) })
	})
	return missing, held, nil
}

// sameText reports whether two keys give the same document_key.
func sameText(a, b cdc.Document) bool {
	first, err := extjson.AppendDocument(nil, a, extjson.Canonical)
	second, other := extjson.AppendDocument(nil, b, extjson.Canonical)
	return err == nil && other == nil && bytes.Equal(first, second)
}
