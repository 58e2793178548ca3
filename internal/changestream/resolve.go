package changestream

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/source"
)

// resolver completes pages of events: it drops what is not captured, ties each
// change to its collection, and finds the documents.
type resolver struct {
	src    *source.Source
	conf   *config.Config
	lookup lookup
	// emit reports whether more pages should follow.
	emit func(Page) bool
}

func newResolver(src *source.Source, emit func(Page) bool) *resolver {
	return &resolver{src: src, conf: src.Conf, lookup: newLookup(src), emit: emit}
}

// resolve emits a page, in several parts if its documents are large, and
// reports whether more should follow. Changes before a faulty one still go out.
func (r *resolver) resolve(ctx context.Context, page Page) bool {
	if page.Err != nil {
		return r.emit(page)
	}
	changes, fault := r.admit(ctx, page.Changes)
	if r.spellsOutShardKeys() {
		orderMoves(changes)
	}
	for {
		part := page
		n, found, err := r.lookup.prefix(ctx, changes, r.needsLookup)
		if err != nil {
			return r.emit(Page{Err: err})
		}
		part.Changes, changes = changes[:n], changes[n:]
		if len(changes) > 0 {
			// Or the page would hold on to the documents of all its parts.
			part.Changes = slices.Clone(part.Changes)
		}
		part.Changes = r.complete(part.Changes, found)
		if len(changes) > 0 || fault != nil {
			part.Position, part.Behind, part.slabs = lastPosition(part.Changes), true, nil
		}
		for _, w := range found.byCollection {
			part.slabs = append(part.slabs, w.slab)
		}
		if !r.emit(part) {
			return false
		}
		if len(changes) == 0 {
			return fault == nil || r.emit(Page{Err: fault})
		}
	}
}

// lastPosition returns the latest position that the changes reach, if any.
func lastPosition(changes []Change) checkpoint.Position {
	for i := range slices.Backward(changes) {
		if !changes[i].Unfinished {
			return changes[i].Position()
		}
	}
	return ""
}

// admit filters events in place. On an error it returns those before it.
func (r *resolver) admit(ctx context.Context, events []Change) ([]Change, error) {
	kept := events[:0]
	var current *source.Collection
	for i := range events {
		c := &events[i]
		if !c.Operation.OnDocument() {
			current = nil
			if r.admitOther(c) {
				kept = append(kept, *c)
			}
			continue
		}
		var err error
		if current == nil || current.Name != c.Namespace.Collection {
			if !r.conf.Scope.Captures(c.Namespace.Collection) {
				continue
			}
			current, err = r.src.Collection(ctx, c.Namespace.Collection)
		}
		if err == nil && r.src.Mongos {
			current, err = r.checkKey(ctx, current, c)
		}
		if err == nil && c.omitted != 0 {
			err = checkOmitted(c, r.conf.DocumentMode)
		}
		if err == nil && r.conf.FullDocument == config.Required {
			err = r.checkImages(c)
		}
		if err != nil {
			return kept, err
		}
		c.Collection = current
		c.moves, c.maybeOrphan = r.mayHaveMoved(c), r.mayBeOfOrphan(c)
		kept = append(kept, *c)
	}
	return kept, nil
}

// admitOther notes that an event may have changed a collection's description,
// and reports whether it is one that users hear of.
func (r *resolver) admitOther(c *Change) bool {
	r.src.Forget(c.Namespace.Collection)
	r.src.Forget(c.To.Collection)
	captured := func(ns Namespace) bool {
		return ns.Database == r.conf.Scope.Database && r.conf.Scope.Captures(ns.Collection)
	}
	return c.Operation == DropDatabase || (c.Operation == Drop || c.Operation == Rename) && (captured(c.Namespace) || captured(c.To))
}

// checkKey notices from a change's key that its collection has been sharded,
// which servers before 6.0 do not report and a hidden key does not show.
func (r *resolver) checkKey(ctx context.Context, coll *source.Collection, c *Change) (*source.Collection, error) {
	fields := source.FieldNames(c.Key)
	unknown := func(field string) bool { return field != "_id" && !slices.Contains(coll.ShardKey, field) }
	if !slices.ContainsFunc(fields, unknown) {
		return coll, nil
	}
	if err := coll.CheckExcluded(fields); err != nil {
		return nil, err
	}
	if coll.Exists() && !coll.KeyHidden && coll.SeenAt.Before(c.Time) {
		return r.src.Refresh(ctx, coll.Name)
	}
	return coll, nil
}

func (r *resolver) checkImages(c *Change) error {
	if c.Operation == Insert || c.Before != nil && (c.Document != nil || c.Operation == Delete) {
		return nil
	}
	key, err := extjson.AppendDocument(nil, c.Key, extjson.Canonical)
	if err != nil {
		return err
	}
	return fmt.Errorf("the server has no image for the %s of document %s in collection %q: it has expired, or images were not enabled then. "+
		"The position is kept. To get past it, run with %s in place of %s until the input has caught up. "+
		"To prevent it, raise changeStreamOptions.preAndPostImages.expireAfterSeconds, and run %s",
		c.Operation, key, c.Namespace.Collection, config.UpdateLookup, source.ImageSetting(r.conf), source.EnableImages(c.Namespace.Collection))
}

func (r *resolver) needsLookup(c *Change) bool {
	return c.Operation == Update && r.conf.FullDocument == config.LookedUp ||
		c.Document == nil && (c.moves || c.omitted&omittedDocument != 0) ||
		c.maybeOrphan || r.spellsOutShardKeys() && mayBeHalfAMove(c)
}

// complete gives changes their documents and their final keys.
func (r *resolver) complete(changes []Change, found *documents) []Change {
	oneEach := !r.src.Mongos
	for i := 0; oneEach && i < len(changes); i++ {
		oneEach = !changes[i].moves
	}
	if oneEach {
		for i := range changes {
			if c := &changes[i]; r.needsLookup(c) {
				c.choose(found.of(c))
			}
		}
		return changes
	}
	out := make([]Change, 0, len(changes))
	for _, c := range changes {
		if !c.Operation.OnDocument() {
			out = append(out, c)
			continue
		}
		out = r.appendParts(out, c, found)
	}
	return out
}

// appendParts appends the changes that one event stands for.
func (r *resolver) appendParts(out []Change, c Change, found *documents) []Change {
	event := c
	var documents []bson.Raw
	if r.needsLookup(&c) {
		documents = found.of(&c)
		if c.Operation != Delete {
			c.choose(documents)
		}
	} else if c.Document != nil {
		documents = []bson.Raw{c.Document}
	}
	first, partial := len(out), c.Operation == Update && r.conf.DocumentMode == config.PartialUpdate
	switch {
	case r.spellsOutShardKeys() && mayBeHalfAMove(&c):
		out = c.appendHalfMove(out, documents)
	case c.moves && r.conf.DocumentMode == config.ChangeEvent:
		if r.conf.FullDocument == config.LookedUp {
			event = c
		}
		out = c.appendRetyped(append(out, event), documents)
	case c.moves && partial:
		// Edits are no use under a key that has no document yet.
		out = c.appendMove(out, Replace, documents)
	case c.moves:
		out = c.appendMove(out, c.Operation, documents)
	case c.maybeOrphan && c.Operation == Delete:
		out = c.appendDeleteOfOrphan(out, documents)
	case c.maybeOrphan && partial:
		out = c.appendEditsOfOrphan(out)
	default:
		out = append(out, c)
	}
	for i := first; i < len(out); i++ {
		out[i].Unfinished = c.Unfinished || i < len(out)-1
		if c.Collection.KeyHidden {
			out[i].Key = source.AppendIDKey(nil, source.ID(out[i].Key))
		}
	}
	return out
}
