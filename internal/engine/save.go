package engine

import (
	"cmp"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

const (
	// With checkpoint_interval: 0s, idleInterval paces the positions that no
	// message stands for. A checkpoint kept in the captured deployment moves the
	// position itself, so storing each at once would never end.
	idleInterval = 5 * time.Second
	// saveRetry is then the wait after a write that has failed.
	saveRetry = time.Second
)

// saving says when the acked state is written.
type saving struct {
	// unsaved says that the store lacks something, and changed holds the
	// collections that it has not been told of.
	unsaved bool
	changed map[cdc.Namespace]bool
	// urgent asks for a write at once, and acks says that a message is among the unsaved.
	urgent, acks bool

	// writing is the count of delivered emissions that the write under way covers,
	// and stored that of the last one to succeed.
	writing, stored uint64
	// gap is the emission that has the last gap.
	gap   uint64
	ahead ahead

	status    saveStatus
	lastAt    time.Time
	failed    bool
	everSaved bool
	slow      pace
}

type saveStatus uint8

const (
	notSaving saveStatus = iota
	savingNow
	savingLast
	savedLast
)

func newSaving(now time.Time) saving {
	return saving{changed: map[cdc.Namespace]bool{}, ahead: ahead{until: map[cdc.Namespace]uint64{}}, lastAt: now}
}

func (s *saving) note(edit checkpoint.Edit, changed cdc.Namespace, moved bool) {
	advance, advances := edit.(checkpoint.Advance)
	idle := advances && advance.Event == checkpoint.Event{}
	s.unsaved = s.unsaved || !idle || moved
	s.acks = s.acks || !idle
	if changed != (cdc.Namespace{}) {
		s.changed[changed] = true
	}
}

func (e *Engine) save() {
	s := &e.saving
	switch {
	case s.status != notSaving:
		return
	case e.stopping && !s.unsaved:
		e.reportDoubts()
		s.status = savedLast
		e.command(Stopped{Err: e.ending.partial})
		return
	case e.stopping:
		e.reportDoubts()
		s.status = savingLast
	case s.unsaved && e.saveIsDue():
		s.status = savingNow
	default:
		return
	}
	update := checkpoint.Update{Head: e.acked.Head, Collections: make(map[cdc.Namespace]*checkpoint.Collection, len(s.changed))}
	// The log only grows, so its end need not wait for any ack.
	if update.Head.Keys.Status != checkpoint.NoKeys {
		update.Head.Keys.End, update.Head.Keys.Stale = e.memory.end, e.memory.stale
	}
	for ns := range s.changed {
		update.Collections[ns] = nil
		if c, tracked := e.acked.Collections[ns]; tracked {
			update.Collections[ns] = &c
		}
	}
	e.markAhead(update)
	s.changed, s.lastAt, s.writing = map[cdc.Namespace]bool{}, e.now, e.outgoing.delivered
	s.unsaved, s.urgent, s.acks = false, false, false
	e.command(Save{Update: update})
}

func (e *Engine) saveIsDue() bool {
	s := &e.saving
	switch {
	case !s.everSaved:
		return e.link.status == storing && e.memory.recalled
	case s.failed && (s.ahead.waits() || e.waitsForGap()):
		return e.due(s.lastAt.Add(saveRetry))
	case s.failed:
		return e.due(s.lastAt.Add(cmp.Or(e.opts.Interval, saveRetry)))
	default:
		return s.urgent || s.acks && e.opts.Interval == 0 || e.due(s.lastAt.Add(cmp.Or(e.opts.Interval, idleInterval)))
	}
}

func (e *Engine) onSaved(saved Saved) {
	s := &e.saving
	s.failed = saved.Err != nil
	s.unsaved = s.unsaved || s.failed
	if s.status == savingLast {
		s.status = savedLast
		e.command(Stopped{Err: cmp.Or(saved.Err, e.ending.partial)})
		return
	}
	s.status = notSaving
	switch {
	case !s.failed:
		s.everSaved, s.stored, s.ahead.stored = true, s.writing, s.ahead.writing
		e.answerStored()
	case e.stopping:
	case !s.everSaved:
		e.disconnect(ConnectError, saved.Err)
	case s.ahead.waits():
		e.command(CountError{CheckpointError})
		e.logf(Error, "%v. A collection has come or gone, and messages wait until that is stored", saved.Err)
	case e.waitsForGap():
		e.command(CountError{CheckpointError})
		e.logf(Error, "%v. Changes wait until the gap is stored", saved.Err)
	default:
		e.command(CountError{CheckpointError})
		e.logf(Error, "%v; messages still flow, and a restart would repeat them", saved.Err)
	}
}
