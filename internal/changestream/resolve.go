package changestream

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// resolver completes pages of events: it drops what is not captured, ties each
// change to its collection, and finds the documents.
type resolver struct {
	src    *mongodb.Source
	lookup lookup
	// refreshedAt holds a cluster time that a description is at least as new as.
	refreshedAt map[cdc.Namespace]cdc.Time
	// lookedUp says that the last page needed a lookup. The next are then joined, up to joinBytes.
	lookedUp  bool
	joinBytes int
	// emit reports whether more pages should follow.
	emit func(page) bool
}

func newResolver(src *mongodb.Source, pageBytes int, emit func(page) bool) *resolver {
	return &resolver{src: src, lookup: newLookup(src, lookupPages*pageBytes), joinBytes: pageBytes, refreshedAt: map[cdc.Namespace]cdc.Time{}, emit: emit}
}

// wantsMore reports whether a page is short, or likely to need a lookup that has room for more.
func (r *resolver) wantsMore(p *page) bool {
	const short = 128 << 10
	return p.bytes <= short || r.lookedUp && p.bytes < r.joinBytes
}

// resolve emits a page, in several parts if its documents are large, and
// reports whether more should follow. Changes before a faulty one still go out.
func (r *resolver) resolve(ctx context.Context, p page) bool {
	if p.Err != nil {
		return r.emit(p)
	}
	changes, fault := r.admit(ctx, p.events)
	if r.spellsOutShardKeys() {
		orderMoves(changes)
	}
	for {
		n, found, err := r.lookup.prefix(ctx, changes, r.needsLookup)
		if err != nil {
			return r.emit(failed(err))
		}
		r.lookedUp = len(found.byCollection) > 0
		part := p.Page
		part.Changes, changes = r.complete(changes[:n], found), changes[n:]
		if len(changes) > 0 || fault != nil {
			part.Position, part.Behind, part.AsOf = lastPosition(part.Changes), true, time.Time{}
		}
		if !r.emit(page{Page: part}) {
			return false
		}
		if len(changes) == 0 {
			return fault == nil || r.emit(failed(fault))
		}
	}
}

// lastPosition returns the latest position that the changes reach, if any.
func lastPosition(changes []cdc.Change) cdc.Position {
	for i := range slices.Backward(changes) {
		if !changes[i].Unfinished {
			return changes[i].Position()
		}
	}
	return cdc.NoPosition
}

// admit filters events in place. On an error it returns those before it.
func (r *resolver) admit(ctx context.Context, events []change) ([]change, error) {
	kept := events[:0]
	var current *cdc.Collection
	var filter *mongodb.Filter
	var ignored *exclude.Paths
	for i := range events {
		c := &events[i]
		if !c.Operation.OnDocument() {
			current = nil
			admitted, err := r.admitOther(ctx, c)
			if err != nil {
				return kept, err
			}
			if admitted {
				kept = append(kept, *c)
			}
			continue
		}
		var err error
		if current == nil || current.Namespace != c.Namespace {
			if !r.src.Captures(c.Namespace) {
				continue
			}
			filter, ignored = r.src.Filters.Of(c.Namespace.Collection), r.src.IgnoredUpdates.Of(c.Namespace.Collection)
			current, err = r.src.Collection(ctx, c.Namespace)
		}
		was := current
		if err == nil {
			current, err = r.refresh(ctx, was, c)
		}
		if err != nil {
			return kept, err
		}
		if r.rekeyed(was, current, c) {
			// From here on kept needs an array of its own.
			kept = append(slices.Clip(kept), rekeyBefore(c, was, current))
		}
		c.Collection, c.filter = current, filter
		c.moves, c.maybeOrphan = r.mayHaveMoved(c), r.mayBeOfOrphan(c)
		if c.onlyUpdates(ignored) {
			continue
		}
		if c.omitted != 0 {
			err = checkOmitted(c, r.src.Mode)
		}
		if err == nil && r.src.FullDocument == cdc.Required {
			err = r.checkImages(c)
		}
		if err != nil {
			return kept, err
		}
		kept = append(kept, *c)
	}
	return kept, nil
}

func (r *resolver) checkImages(c *change) error {
	if c.Operation == cdc.Insert || c.Before != nil && (c.Document != nil || c.Operation == cdc.Delete) {
		return nil
	}
	key, err := extjson.AppendDocument(nil, c.Key, extjson.Canonical)
	if err != nil {
		return err
	}
	return fmt.Errorf("the server has no image for the %s of document %s in collection %q: it has expired, or images were not enabled then. "+
		"The position is kept. To get past it, run with %s in place of %s until the input has caught up. "+
		"To prevent it, raise changeStreamOptions.preAndPostImages.expireAfterSeconds, and run %s",
		c.Operation, key, r.src.Name(c.Namespace), cdc.UpdateLookup, r.src.ImageSetting(), mongodb.EnableImages(c.Namespace.Collection))
}

func (r *resolver) needsLookup(c *change) bool {
	return c.Operation == cdc.Update && r.src.FullDocument == cdc.LookedUp || c.filter != nil && c.Operation != cdc.Delete ||
		c.Document == nil && (c.moves || c.omitted&omittedDocument != 0) ||
		c.maybeOrphan || r.spellsOutShardKeys() && mayBeHalfAMove(c)
}

// complete gives changes their documents and their final keys.
func (r *resolver) complete(changes []change, found *documents) []cdc.Change {
	out := make([]cdc.Change, 0, len(changes))
	var parts []change
	for i := range changes {
		c := &changes[i]
		if c.Operation.OnDocument() && (r.src.Mongos || c.moves || c.filter != nil) {
			parts = r.appendParts(parts[:0], *c, found)
			for i := range parts {
				out = append(out, parts[i].Change)
			}
			continue
		}
		done := *c
		if r.needsLookup(c) {
			done.choose(found.of(c))
		}
		out = append(out, done.Change)
	}
	return out
}

// appendParts appends the changes that one event stands for.
func (r *resolver) appendParts(out []change, c change, found *documents) []change {
	event := c
	var documents []bson.Raw
	if r.needsLookup(&c) {
		documents = found.of(&c)
		if c.Operation != cdc.Delete {
			c.choose(documents)
		}
	} else if c.Document != nil {
		documents = []bson.Raw{c.Document}
	}
	first, partial := len(out), c.Operation == cdc.Update && r.src.Mode == cdc.PartialUpdate
	switch {
	case r.spellsOutShardKeys() && mayBeHalfAMove(&c):
		out = c.appendHalfMove(out, documents)
	case c.moves && r.src.Mode == cdc.ChangeEvent:
		if r.src.FullDocument == cdc.LookedUp {
			event = c
		}
		out = c.appendRetyped(append(out, event), documents)
	case c.moves && partial:
		// Edits are no use under a key that has no document yet.
		out = c.appendMove(out, cdc.Replace, documents)
	case c.moves:
		out = c.appendMove(out, c.Operation, documents)
	case c.filter != nil && c.Missing:
		out = c.appendOutside(out)
	case c.maybeOrphan && c.Operation == cdc.Delete:
		out = c.appendDeleteOfOrphan(out, documents)
	case c.maybeOrphan && partial:
		out = c.appendEditsOfOrphan(out)
	default:
		out = append(out, c)
	}
	for i := first; i < len(out); i++ {
		out[i].Unfinished = c.Unfinished || i < len(out)-1
		if c.Collection.KeyHidden {
			out[i].Key = cdc.AppendIDKey(nil, cdc.ID(out[i].Key))
		}
	}
	return out
}
