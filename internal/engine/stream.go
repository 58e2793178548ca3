package engine

import (
	"slices"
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
	// searched is how long the server has taken over the pages before it, if they
	// had no document and the stream was not idle.
	searched time.Duration
	// behind says that the last page left changes waiting.
	behind bool
	// clock is the latest cluster time that the server is known to have reached.
	clock cdc.Time

	// A description may be of a collection that came by a rename which the stream
	// has yet to report. So it is compared with the state only once the position
	// has passed it. waiting is in the order met, and an entry counts while it is
	// the one in met.
	met     map[cdc.Namespace]*cdc.Collection
	waiting []*cdc.Collection

	sightings map[cdc.Namespace]sighting

	// unexplained holds the checkpoint's UUIDs if the listing, at the time listedAt,
	// had none of them, until an event shows that the deployment once had one.
	unexplained map[cdc.UUID]bool
	listedAt    cdc.Time
	// former says that the listing is of the deployment whose rows are held.
	former bool
	// newcomers holds the listed collections that need a copy unless an event brings them.
	newcomers map[cdc.Namespace]bool
	// caughtUp says that the position has reached listedAt.
	caughtUp bool
	// pages counts those that have been accepted.
	pages int
	// key is scratch space.
	key []byte
}

func newStream(listedAt cdc.Time) stream {
	return stream{met: map[cdc.Namespace]*cdc.Collection{}, sightings: map[cdc.Namespace]sighting{}, clock: listedAt, listedAt: listedAt}
}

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
	s, took := &e.stream, e.now.Sub(e.stream.askedAt)
	s.next, s.searched = &page, s.searched+took
	// A reply that is just full counts as Behind, even if it reaches the present.
	idle := !page.Behind && took < e.opts.PollTime+shortWait || e.now.Sub(page.Position.Time()) < shortWait
	found := slices.ContainsFunc(page.Changes, func(c cdc.Change) bool { return c.Operation.OnDocument() })
	if found {
		e.delivery.searched = max(e.delivery.searched, s.searched-e.opts.PollTime)
	}
	if idle || found {
		s.searched = 0
	}
	if page.Stall != nil {
		e.logf(Warn, "Changes are held up: %v", page.Stall)
	}
}

// acceptStreamPage fixes the place of the next page in the output.
func (e *Engine) acceptStreamPage() {
	s, page, before := &e.stream, e.stream.next.Page, e.emitted.Position
	if e.isOtherDeployment(&page) {
		page.Err = &cdc.LostError{Position: before, OtherHistory: noSharedCollection}
	}
	if s.former {
		// A busy deployment resumes from any recent position, whoever gave it.
		page.Err = &cdc.LostError{Position: before, OtherHistory: formerDeployment}
	}
	if page.Err != nil {
		e.linkFailed(ReadError, page.Err)
		return
	}
	e.askForPage()
	page.Changes = e.withoutHeldDeletes(page.Changes)
	s.pages++
	s.behind = page.Behind
	e.turn.busy = e.turn.busy || len(page.Changes) > 0

	first, run := 0, emission{partial: checkpoint.Advance{}}
	for i := range page.Changes {
		c := &page.Changes[i]
		s.clock, e.link.lastChange = cdc.Later(s.clock, c.Time), c.Time
		if !c.Operation.OnDocument() {
			run.content.Changes = page.Changes[first:i]
			e.accept(run)
			e.restructure(c)
			first, run = i+1, emission{partial: checkpoint.Advance{}}
			continue
		}
		if i == first || c.Collection != page.Changes[i-1].Collection || c.UUID != page.Changes[i-1].UUID {
			e.meetChange(c)
			e.noteUnlisted(&run, c)
		}
		e.noteFormerKey(c)
	}
	run.content.Changes, run.edits, run.asOf = page.Changes[first:], []checkpoint.Edit{checkpoint.Advance{Position: page.Position}}, page.AsOf
	e.accept(run)
	if e.emitted.Position > before {
		e.link.failures = 0
	}
	e.confirm()
	e.catchUp()
	e.endDoubtsPassed()
}

// reached reports whether every change up to a time is accepted.
func (e *Engine) reached(t cdc.Time) bool {
	// The changes of a transaction share a time, so to be at it may not be enough.
	at := e.emitted.Position.Timestamp()
	return at.After(t) || at.Equal(t) && e.stream.pages > 0 && !e.stream.behind
}
