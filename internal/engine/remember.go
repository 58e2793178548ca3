package engine

import (
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

const (
	// Keys are stored in groups: at most one write in rememberEvery, unless
	// largeGroup keys wait.
	rememberEvery = 10 * time.Millisecond
	largeGroup    = 256
)

var rememberRetry = backOff{first: 50 * time.Millisecond, longest: 5 * time.Second}

// memory is the remembered keys. A new key is stored before its message is sent,
// because a crash and then a long outage is how gaps happen.
type memory struct {
	// recalled says that the log is open, or that there is none.
	recalled bool
	// fresh says that there was no checkpoint, and so should be no log.
	fresh bool
	// end and stale stand in for those of the state, which are behind.
	end   cdc.Mark
	stale int64

	// gated holds entries that may not be queued yet, in order. The first sending
	// of them wait for the Remember that is under way.
	gated   []gated
	sending int
	// unsent holds the messages whose keys the next Remember takes, and sent those
	// of the one under way.
	unsent, sent []*cdc.Message
	busy         bool
	failures     int
	lastAt       time.Time
	slow         pace

	upkeep
}

type gated struct {
	entry   *checkpoint.Entry
	barrier bool
	hasKeys bool
}

func newMemory(stored checkpoint.Keys) memory { return memory{end: stored.End, stale: stored.Stale} }

// keys returns the emitted state's account of the log, brought up to date.
func (e *Engine) keys() checkpoint.Keys {
	keys := e.emitted.Keys
	keys.End, keys.Stale = e.memory.end, e.memory.stale
	return keys
}

// fitMemory switches the memory on or off as configured. complete says that the
// destination is empty as far as this input knows.
func (e *Engine) fitMemory(complete bool) {
	m, keys := &e.memory, e.emitted.Keys
	m.recalled = keys.Status == checkpoint.NoKeys && e.opts.KeyBytes == 0
	switch {
	case e.opts.KeyBytes == 0:
		due, _ := e.sweeps()
		for _, ns := range due {
			e.deletesAreMissing()
			// The documents of a rekeyed collection are still to be sent under their new keys.
			if e.emitted.Collections[ns].Sweep.Reason != cdc.Rekeyed {
				e.edit(checkpoint.SetSweep{Namespace: ns})
				e.forgetIfGone(ns)
			}
		}
		e.edit(checkpoint.SetKeys{Keys: checkpoint.Keys{Left: keys.Left}})
	case keys.Status != checkpoint.NoKeys:
		m.recall = keys
	case complete:
		e.edit(checkpoint.SetKeys{Keys: checkpoint.Keys{Status: checkpoint.Complete}})
	default:
		e.edit(checkpoint.SetKeys{Keys: checkpoint.Keys{Status: checkpoint.Building, Relist: true, Left: keys.Left, Lossy: keys.Left != nil}})
	}
}

// noteUnlisted has every key of a collection's changes remembered, and not just
// those of its inserts, while the log may lack one that the collection has.
func (e *Engine) noteUnlisted(em *emission, change *cdc.Change) {
	ns := change.Namespace
	keys, c := e.emitted.Keys, e.emitted.Collections[ns]
	_, copying := e.emitted.Job(copyOf(ns))
	copying = copying || !e.emitted.Position.Timestamp().After(keys.CopiedBy)
	// Without its own collection's shard key, a move cannot name the new key.
	undescribed := !change.Collection.Exists() || change.UUID != cdc.NoUUID && change.UUID != change.Collection.UUID
	// Under a filter, an update can bring a document in.
	if keys.Status == checkpoint.NoKeys || !copying && !undescribed && !c.Sweep.Due() && !keys.Relist && c.Filter == "" {
		return
	}
	if em.unlisted == nil {
		em.unlisted = map[cdc.Namespace]bool{}
	}
	em.unlisted[ns] = true
}

// admit queues an entry's messages, once their new keys and all before them are stored.
func (e *Engine) admit(entry *checkpoint.Entry, from *emission) {
	m, before := &e.memory, len(e.memory.unsent)
	if status := e.emitted.Keys.Status; status == checkpoint.Complete || status == checkpoint.Building {
		for i := range entry.Messages {
			switch msg := &entry.Messages[i]; {
			case msg.Adds:
				m.unsent = append(m.unsent, msg)
			case msg.RawKey != "" && (from.unlisted[msg.Namespace] || e.mayHaveMoved(msg)):
				m.unsent = append(m.unsent, msg)
				m.stale++
			case msg.Operation == string(cdc.Delete):
				m.stale++
			}
		}
	}
	m.gated = append(m.gated, gated{entry: entry, barrier: from.content.Control != nil, hasKeys: len(m.unsent) > before})
	e.openGate(0)
}

// mayHaveMoved reports whether a message may be the first under a document's new
// shard key. The move has named that key only if its lookup found the document.
func (e *Engine) mayHaveMoved(msg *cdc.Message) bool {
	return msg.Operation == string(cdc.Replace) && len(e.emitted.Collections[msg.Namespace].Key) != 1
}

// openGate queues the first n entries, and those behind them that have no new key.
func (e *Engine) openGate(n int) {
	m := &e.memory
	for ; len(m.gated) > 0 && (n > 0 || !m.gated[0].hasKeys); n-- {
		e.enqueue(m.gated[0].entry, m.gated[0].barrier)
		m.gated[0] = gated{}
		m.gated = m.gated[1:]
	}
}

func (e *Engine) remember() {
	m := &e.memory
	wait := rememberEvery
	if m.failures > 0 {
		wait = rememberRetry.after(m.failures)
	} else if len(m.unsent) >= largeGroup {
		wait = 0
	}
	switch {
	case m.busy:
	case !m.recalled && e.link.status == storing:
		m.busy, m.lastAt = true, e.now
		e.command(Recall{Keys: m.recall})
	case len(m.unsent) > 0 && e.due(m.lastAt.Add(wait)):
		m.busy, m.lastAt = true, e.now
		m.sent, m.unsent, m.sending = m.unsent, nil, len(m.gated)
		e.command(Remember{Messages: m.sent})
	}
}

func (e *Engine) onRemembered(r Remembered) {
	m := &e.memory
	m.busy = false
	if r.Log.Discarded && m.fresh {
		// Nothing says which deployment they were of, so a sweep could empty the destination.
		e.logf(Warn, "The cache had remembered keys but no checkpoint, so that has been lost. The deletes since then cannot be recovered")
		e.deletesAreMissing()
	}
	switch {
	case r.Err != nil && !m.recalled:
		e.disconnect(ConnectError, r.Err)
	case r.Err != nil:
		m.failures++
		m.unsent = append(m.sent, m.unsent...)
		e.command(CountError{RememberedKeysError})
		e.logf(Error, "%v. New documents wait until their keys are stored", r.Err)
	default:
		if !m.recalled {
			m.recalled, m.end = true, cdc.Mark{}
		}
		e.noteLog(r.Log)
		e.openGate(m.sending)
		m.failures = 0
	}
	m.sent, m.sending = nil, 0
}

// noteLog takes what some work has found of the log.
func (e *Engine) noteLog(log KeyLog) {
	m := &e.memory
	if log.End.Keys > m.end.Keys || log.End.Piece > m.end.Piece {
		m.end = log.End
	}
	if log.Damaged {
		e.keysAreDamaged()
	}
	keys := e.keys()
	if log.TooLong && !keys.Lossy {
		keys.Lossy = true
		e.edit(checkpoint.SetKeys{Keys: keys})
		e.keysAreRefused()
		e.logf(Warn, "A document key is too long to be remembered, so a later sweep will report that deletes may be missing")
	}
	if (log.Full || keys.Bytes() > e.opts.KeyBytes) && keys.Status != checkpoint.NoKeys && keys.Status != checkpoint.Full {
		keys.Status = checkpoint.Full
		e.edit(checkpoint.SetKeys{Keys: keys})
		e.keysAreRefused()
	}
}

// keysAreRefused notes that the log lacks keys from now on. They may be of messages
// that precede a sweep which is due and has not begun.
func (e *Engine) keysAreRefused() {
	due, running := e.sweeps()
	if _, begun := e.emitted.Job(sweepKeys); len(due) > len(running) || len(due) > 0 && !begun {
		e.deletesAreMissing()
	}
}
