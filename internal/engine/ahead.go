package engine

import (
	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Messages go out before the checkpoint has the edits that precede them, and a
// restart makes those edits again from the stream. A gap takes that chance away: if
// a collection is created, sent, and dropped in the gap, no repair knows of its rows.
// So before a name's new meaning reaches the destination, its stored entry is marked
// as Ahead. That takes one write and waits for no ack.

// ahead holds the names whose meaning has changed in the emitted state alone.
type ahead struct {
	// until gives for each the emission that has the change.
	until map[cdc.Namespace]uint64
	// noted counts the changes, writing those that the write under way covers, and
	// stored those of the last one to succeed.
	noted, writing, stored uint64
}

// waits reports whether no more messages may be made until the checkpoint is written.
func (a *ahead) waits() bool { return a.stored < a.noted }

// runAhead notes that the waiting edits give a name another meaning.
func (e *Engine) runAhead(ns cdc.Namespace) {
	if s := &e.saving; e.opts.OnGap == Repair {
		s.ahead.until[ns] = e.outgoing.accepted + 1
		s.ahead.noted++
		s.changed[ns], s.unsaved, s.urgent = true, true, true
	}
}

// markAhead adds the marks to an update. One that has served goes with the edit that
// it stood for, since that changes the same entry.
func (e *Engine) markAhead(update checkpoint.Update) {
	a := &e.saving.ahead
	a.writing = a.noted
	for ns, until := range a.until {
		c, changed := update.Collections[ns]
		switch {
		case until <= e.outgoing.delivered:
			delete(a.until, ns)
		case c != nil:
			c.Ahead = true
		case changed:
			update.Collections[ns] = &checkpoint.Collection{Status: checkpoint.Awaited, Ahead: true}
		}
	}
}

// aheadOfStream lists the names that an earlier process has marked.
func (e *Engine) aheadOfStream() (names []cdc.Namespace) {
	for _, ns := range e.emitted.Namespaces() {
		if e.emitted.Collections[ns].Ahead {
			names = append(names, ns)
		}
	}
	return names
}

// aheadAfterGap has each marked name repaired as one that an unknown collection had.
func (e *Engine) aheadAfterGap() {
	for _, ns := range e.aheadOfStream() {
		e.track(ns)
		e.edit(checkpoint.SetAhead{Namespace: ns})
	}
}

// catchUp removes the marks once the stream has passed all that an earlier process
// can have sent.
func (e *Engine) catchUp() {
	if s := &e.stream; !s.caughtUp && e.reached(s.listedAt) {
		s.caughtUp = true
		for _, ns := range e.aheadOfStream() {
			e.edit(checkpoint.SetAhead{Namespace: ns})
			e.forgetIfGone(ns)
		}
	}
}
