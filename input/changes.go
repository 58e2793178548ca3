package input

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/internal/source"
)

// emitPage emits a page of the stream.
func (s *sequencer) emitPage(ctx context.Context, page changestream.Page) error {
	if page.Err != nil {
		return page.Err
	}
	defer page.Release()
	if page.Stall != nil {
		s.log.Warnf("Changes are held up: %v", page.Stall)
	}
	before := s.state.Position
	s.behind, s.busy = page.Behind, s.busy || len(page.Changes) > 0
	changes := page.Changes
	for {
		i := slices.IndexFunc(changes, func(c changestream.Change) bool { return !c.Operation.OnDocument() })
		if i < 0 {
			break
		}
		if err := s.emitChanges(ctx, changes[:i], progress{}); err != nil {
			return err
		}
		if err := s.emitStructural(&changes[i]); err != nil {
			return err
		}
		changes = changes[i+1:]
	}

	position, asOf := page.Position, page.AsOf
	if page.Behind {
		asOf = max(position, s.state.Position).Time()
	}
	if err := s.emitChanges(ctx, changes, progress{then: func(st *checkpoint.State) { st.Advance(position) }, asOf: asOf}); err != nil {
		return err
	}
	s.progressed = s.progressed || s.state.Position > before
	s.recordUUIDs()
	return nil
}

func (s *sequencer) emitChanges(ctx context.Context, changes []changestream.Change, p progress) error {
	p.upTo = func(st *checkpoint.State, last *render.Message, _ int) {
		st.Advance(checkpoint.Position(last.Resume))
		st.LastEvent = checkpoint.Event{ID: last.EventID, Operation: last.Operation}
	}
	return s.emitEach(ctx, len(changes), func(i int) error {
		if i == 0 || changes[i].Collection != changes[i-1].Collection {
			s.noteUUID(changes[i].Collection)
		}
		return s.encoder.Change(&changes[i])
	}, p)
}

// emitStructural handles a drop or a rename. Neither emits deletes.
func (s *sequencer) emitStructural(c *changestream.Change) error {
	scope := s.conf.Scope
	captured := func(ns changestream.Namespace) string {
		if ns.Database == scope.Database && ns.Collection != "" && scope.Captures(ns.Collection) {
			return ns.Collection
		}
		return ""
	}
	gone, arrived := captured(c.Namespace), captured(c.To)
	switch {
	case c.Operation == changestream.DropDatabase:
		s.log.Warnf("Database %q was dropped; no deletes are emitted for it, and capture goes on", scope.Database)
	case c.Operation == changestream.Drop:
		s.log.Warnf("Collection %q was dropped; no deletes are emitted for it, and it is captured again once it is created", gone)
	case arrived != "" && !s.conf.Snapshot.Enabled:
		s.log.Warnf("Collection %q was renamed to %q; its documents are not emitted under that name, because stream_snapshot is false", c.Namespace.Collection, arrived)
	default:
		s.log.Warnf("Collection %q was renamed to %q; no deletes are emitted for that", c.Namespace.Collection, c.To.Collection)
	}
	delete(s.unrecorded, gone)
	delete(s.unrecorded, arrived)
	s.renamed[arrived] = true

	position, copyArrived := c.Position(), s.conf.Snapshot.Enabled
	return s.announce(render.Structural(c, cmp.Or(gone, arrived)), func(st *checkpoint.State) {
		st.Advance(position)
		if delete(st.Collections, gone); scope.Lists(gone) {
			st.Collections[gone] = ""
		}
		if arrived == "" {
			return
		}
		if st.Collections[arrived] = ""; copyArrived {
			st.Put(checkpoint.Copy{CopyID: checkpoint.CopyID{Collection: arrived}, Reason: checkpoint.Initial})
		}
	})
}

// noteUUID has a collection's UUID recorded if the state lacks it. Without one
// a repair reads the whole collection.
func (s *sequencer) noteUUID(coll *source.Collection) {
	if coll.Exists() && s.state.Collections[coll.Name] == "" && s.unrecorded[coll.Name] == nil {
		s.unrecorded[coll.Name] = coll
	}
}

func (s *sequencer) recordUUIDs() {
	uuids := map[string]string{}
	reached := s.state.Position.Timestamp()
	for name, coll := range s.unrecorded {
		if coll.SeenAt.After(reached) {
			continue
		}
		delete(s.unrecorded, name)
		// A copy records the UUID itself, when it has finished.
		if s.state.Collections[name] == "" && s.state.Copy(checkpoint.CopyID{Collection: name}) == nil {
			uuids[name] = coll.UUID
		}
	}
	if len(uuids) > 0 {
		s.push(&group{}, progress{then: func(st *checkpoint.State) { maps.Copy(st.Collections, uuids) }})
	}
}
