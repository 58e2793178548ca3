package engine

import (
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// verifyEvery is how soon a piece that the cache has lost is noticed.
const verifyEvery = 10 * time.Minute

// upkeep keeps the log of remembered keys whole and small, one task at a time,
// beside the stream: it emits no message.
//
// A relisting appends every key of the source. Once the position has passed its
// end, each row of the destination is of a listed document, or of one inserted
// since, or of a collection that has gone or is due to be swept. The keys of the
// last are carried over, and the pieces before the listing can then go.
type upkeep struct {
	status upkeepStatus
	task   Task
	// tendedAt is when the task began.
	tendedAt time.Time
	// recall is the stored account of the log. It is zero if that is to be deleted.
	recall checkpoint.Keys

	upkeepFailures    int
	retryAt, verifyAt time.Time
	// from is where the listing begins in the log, and listed its outcome.
	from   cdc.Mark
	listed SourceKeysListed
	// Since the listing began: leftSince says that a collection has left rows, and
	// dueSince that another listing has been asked for.
	leftSince, dueSince bool
	// outdated holds the names that have come to stand for another collection, or for
	// none, while the source is listed. The listing may have the former one.
	outdated map[cdc.Namespace]bool
	// leftMark is the last emission before a collection left rows. Until it is delivered,
	// their keys may be on their way to the log, where a listing would not find them to carry.
	leftMark uint64
	// trimMark is the emission that must be stored before pieces are deleted.
	trimMark uint64
	// startedOver says that a log that was full has been emptied and listed anew.
	startedOver bool
}

type upkeepStatus uint8

const (
	resting upkeepStatus = iota
	verifying
	listingSource
	passingListing
	carrying
	trimming
)

func (u *upkeep) relisting() bool {
	return u.status == listingSource || u.status == passingListing || u.status == carrying
}

func (e *Engine) relistIsDue() {
	if keys := e.keys(); keys.Status != checkpoint.NoKeys {
		e.memory.dueSince = true
		if !keys.Relist {
			keys.Relist = true
			e.edit(checkpoint.SetKeys{Keys: keys})
		}
	}
}

// keysAreDamaged has the log built again. Deletes that are due by then may be lost.
func (e *Engine) keysAreDamaged() {
	e.unlistedKeysAreLost()
	if keys := e.keys(); keys.Status == checkpoint.Complete {
		keys.Status = checkpoint.Building
		e.edit(checkpoint.SetKeys{Keys: keys})
		e.command(CountError{RememberedKeysError})
		e.logf(Warn, "The cache has lost or changed a piece of the remembered keys, which are now listed anew. Use a cache that neither expires nor evicts entries")
	}
	e.relistIsDue()
}

func (e *Engine) tendMemory() {
	m, keys := &e.memory, e.keys()
	if m.status == passingListing && e.reached(m.listed.SeenAt) {
		e.carry()
	}
	if keys.Status == checkpoint.NoKeys || m.status != resting || !e.due(m.retryAt) {
		return
	}
	// A sweep reads the old pieces, and a copy would outdate a listing at once.
	quiet := e.sweep.status == notDue && len(e.jobs.active) == 0
	switch {
	case keys.Oldest < keys.First.Piece:
		if e.saving.stored >= m.trimMark {
			e.beginUpkeep(trimming)
			e.command(TrimKeys{Task: m.task, Oldest: keys.Oldest, First: keys.First.Piece})
		}
	case keys.Status == checkpoint.Full:
		if quiet && !m.startedOver {
			m.startedOver, m.stale = true, 0
			e.dropPiecesBefore(keys.End, checkpoint.Keys{Status: checkpoint.Building, Relist: true, Left: keys.Left, Lossy: keys.Lossy || keys.Left != nil})
		}
	case e.sweep.status == notDue && keys.Status == checkpoint.Building, quiet && (keys.Relist || m.stale >= max(e.opts.LeastStale, keys.Count()/2)):
		e.beginUpkeep(listingSource)
		m.leftSince, m.dueSince, m.outdated = e.outgoing.delivered < m.leftMark, false, map[cdc.Namespace]bool{}
		e.command(ListSourceKeys{Task: m.task, Limit: keys.First.Bytes + e.opts.KeyBytes})
	case keys.Status == checkpoint.Complete && e.due(m.verifyAt):
		e.beginUpkeep(verifying)
		e.command(VerifyKeys{Task: m.task, First: keys.First.Piece, Last: keys.End.Piece})
	}
}

// dropPiecesBefore makes first the start of the log, with the rest as in keys.
func (e *Engine) dropPiecesBefore(first cdc.Mark, keys checkpoint.Keys) {
	keys.Oldest, keys.First, keys.End = e.emitted.Keys.Oldest, first, e.memory.end
	e.edit(checkpoint.SetKeys{Keys: keys})
	e.memory.trimMark = e.mark()
}

func (e *Engine) onSourceKeysListed(listed SourceKeysListed) {
	m := &e.memory
	if listed.Task != m.task {
		return
	}
	e.end(&m.task)
	m.status, m.listed, m.from = passingListing, listed, listed.From
	e.noteLog(listed.Log)
	if e.emitted.Keys.Status == checkpoint.Full {
		e.endUpkeep()
		return
	}
	for _, coll := range listed.Collections {
		if !m.outdated[coll.Namespace] {
			e.meet(coll)
		}
	}
}

func (e *Engine) carry() {
	m, keys := &e.memory, e.keys()
	e.confirm()
	c := CarryKeys{
		First: keys.First.Piece, Last: m.from.Piece - 1, Left: keys.Left, Limit: keys.First.Bytes + e.opts.KeyBytes,
		Always: map[cdc.Namespace]bool{}, Never: map[cdc.Namespace]bool{},
	}
	for ns, coll := range e.emitted.Collections {
		if coll.Sweep.Due() {
			c.Always[ns] = true
		} else if coll.Status.Present() {
			c.Never[ns] = true
		}
	}
	e.beginUpkeep(carrying)
	m.listed, c.Task = SourceKeysListed{}, m.task
	e.command(c)
}

func (e *Engine) onKeysTended(t KeysTended) {
	m := &e.memory
	if t.Task != m.task {
		return
	}
	was := m.status
	e.endUpkeep()
	m.upkeepFailures = 0
	if was == carrying && t.Log.Damaged {
		if due, _ := e.sweeps(); len(due) > 0 {
			// The sweep must find the log incomplete, or it would not have a copy sent.
			e.noteLog(t.Log)
			return
		}
		// The listing has made up for all but the keys that were to be carried.
		e.unlistedKeysAreLost()
		t.Log.Damaged = false
	}
	e.noteLog(t.Log)
	switch keys := e.keys(); {
	case was == verifying:
		m.verifyAt = e.now.Add(verifyEvery)
	case was == trimming:
		keys.Oldest = keys.First.Piece
		e.edit(checkpoint.SetKeys{Keys: keys})
	case keys.Status != checkpoint.Full:
		if keys.Status == checkpoint.Building {
			e.logf(Info, "The remembered keys are complete: %d keys in %d bytes", m.end.Keys-m.from.Keys, m.end.Bytes-m.from.Bytes)
		}
		if t.Carried == 0 && !m.leftSince && !keys.Lossy {
			keys.Left = nil
		}
		keys.Status, keys.Relist = checkpoint.Complete, m.dueSince
		m.stale, m.startedOver = 0, false
		e.dropPiecesBefore(m.from, keys)
	}
}

// unlistedKeysAreLost notes the loss of the keys that no listing brings back.
func (e *Engine) unlistedKeysAreLost() {
	if due, _ := e.sweeps(); len(due) > 0 {
		e.deletesAreMissing()
	}
	if keys := e.keys(); keys.Left != nil {
		keys.Lossy = true
		e.edit(checkpoint.SetKeys{Keys: keys})
	}
}

func (e *Engine) upkeepFailed(err error) {
	m := &e.memory
	e.endUpkeep()
	m.upkeepFailures++
	wait := checkRetry.after(m.upkeepFailures)
	m.retryAt = e.now.Add(wait)
	e.command(CountError{RememberedKeysError})
	e.logf(Error, "%v. The upkeep of the remembered keys goes on in %v", err, wait)
}

func (e *Engine) beginUpkeep(status upkeepStatus) {
	e.memory.status, e.memory.task, e.memory.tendedAt = status, e.newTask(), e.now
}

func (e *Engine) endUpkeep() {
	e.end(&e.memory.task)
	e.memory.status, e.memory.listed = resting, SourceKeysListed{}
}
