package engine

import (
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// stream is what the engine knows of one connection's change stream.
type stream struct {
	// next has arrived and is not yet accepted. While it is nil a page is asked
	// for, since askedAt.
	next    *StreamPage
	askedAt time.Time
	// behind says that the last page left changes waiting.
	behind bool
	// clock is the latest cluster time that the server is known to have reached.
	clock cdc.Time

	// A description may be of a collection that came by a rename which the stream
	// has yet to report. So its UUID is confirmed only once the position has
	// passed it. waiting is in the order met, and an entry counts while it is the
	// one in unconfirmed.
	unconfirmed map[cdc.Namespace]*cdc.Collection
	waiting     []*cdc.Collection
}

func newStream() stream { return stream{unconfirmed: map[cdc.Namespace]*cdc.Collection{}} }

func (e *Engine) beginStream() {
	e.askForPage()
	e.beginStreamTurn()
}

func (e *Engine) askForPage() {
	e.stream.next, e.stream.askedAt = nil, e.now
	e.command(Next{Task: e.link.task})
}

func (e *Engine) onStreamPage(page StreamPage) {
	if page.Task != e.link.task {
		return
	}
	e.stream.next = &page
	if page.Stall != nil {
		e.logf(Warn, "Changes are held up: %v", page.Stall)
	}
}

// acceptStreamPage fixes the place of the next page in the output.
func (e *Engine) acceptStreamPage() {
	s, page, before := &e.stream, e.stream.next.Page, e.emitted.Position
	if page.Err != nil {
		e.linkFailed(ReadError, page.Err)
		return
	}
	e.askForPage()
	s.behind = page.Behind
	e.turn.busy = e.turn.busy || len(page.Changes) > 0

	first := 0
	for i := range page.Changes {
		c := &page.Changes[i]
		s.clock = cdc.Later(s.clock, c.Time)
		if !c.Operation.OnDocument() {
			e.accept(changesOf(page.Changes[first:i]))
			e.restructure(c)
			first = i + 1
		} else if i == first || c.Collection != page.Changes[i-1].Collection || c.UUID != page.Changes[i-1].UUID {
			e.noteAlias(c.Namespace, c.UUID, c.Time)
			e.meet(c.Collection)
		}
	}
	last := changesOf(page.Changes[first:])
	last.edits, last.asOf = []checkpoint.Edit{checkpoint.Advance{Position: page.Position}}, page.AsOf
	e.accept(last)
	if e.emitted.Position > before {
		e.link.failures = 0
	}
	e.confirm()
}

func changesOf(changes []cdc.Change) emission {
	return emission{content: cdc.Content{Changes: changes}, partial: checkpoint.Advance{}}
}

// meet notes a collection that has been listed or has a change.
func (e *Engine) meet(coll *cdc.Collection) {
	ns, s := coll.Namespace, &e.stream
	c := e.emitted.Collections[ns]
	if c.Status == checkpoint.Confirmed {
		return
	}
	if c.Status != checkpoint.Unconfirmed && c.Status != checkpoint.Vanished {
		e.accept(emission{edits: []checkpoint.Edit{checkpoint.Track{Namespace: ns, Status: checkpoint.Unconfirmed}}})
	}
	if coll.Exists() && s.unconfirmed[ns] == nil {
		s.unconfirmed[ns], s.waiting = coll, append(s.waiting, coll)
	}
}

// confirm records the UUIDs that the position has passed. Without one, a repair
// reads the whole collection.
func (e *Engine) confirm() {
	s, reached := &e.stream, e.emitted.Position.Timestamp()
	var edits []checkpoint.Edit
	for len(s.waiting) > 0 && !s.waiting[0].SeenAt.After(reached) {
		coll := s.waiting[0]
		s.waiting[0] = nil
		s.waiting = s.waiting[1:]
		if s.unconfirmed[coll.Namespace] != coll {
			continue
		}
		delete(s.unconfirmed, coll.Namespace)
		// A copy confirms its collection itself, when it has finished.
		_, copying := e.emitted.Job(checkpoint.JobID{Namespace: coll.Namespace, Kind: checkpoint.Copy})
		if c, tracked := e.emitted.Collections[coll.Namespace]; tracked && !copying && c.Status != checkpoint.Confirmed {
			edits = append(edits, checkpoint.Track{Namespace: coll.Namespace, Status: checkpoint.Confirmed, UUID: coll.UUID})
		}
	}
	if len(edits) > 0 {
		e.accept(emission{edits: edits})
	}
}
