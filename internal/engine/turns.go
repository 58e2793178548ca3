package engine

import (
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

const (
	// interleavedTurn is how long jobs read before waiting changes go out.
	interleavedTurn = time.Second
	// soleTurn is their turn while no change may go out. It keeps cursors young.
	soleTurn = 5 * time.Second
	// gatherTime is how long a described job waits for the others of its turn.
	gatherTime = 100 * time.Millisecond
	// The graces are how long the stream's turn waits for a page that is not known
	// to be coming. A page with changes was read early in the jobs' turn, so what
	// came since needs a poll and a lookup first.
	quietGrace = 10 * time.Millisecond
	busyGrace  = 150 * time.Millisecond
)

// turn says whose pages are accepted: the stream's, or those of some jobs.
//
// In the jobs' turn no change is accepted, and all their reads begin in that
// turn, no earlier than the last accepted change. So no read is older than a
// change already sent, and every change that a read misses follows it. Nothing
// read in one turn is accepted in a later one.
type turn struct {
	owner owner
	began time.Time
	// busy says that the stream has had changes in its turn.
	busy bool

	// The rest belongs to the jobs' turn.

	// after is the time that its reads are at least as new as.
	after cdc.Time
	until time.Time
	// askedAt is when a read was last begun or continued.
	askedAt time.Time
	jobs    []*job
	cursors []*cursor
	// arrived lists the cursors that have a page, in the order of arrival.
	arrived []*cursor
}

type owner uint8

const (
	streamsTurn owner = iota
	jobsTurn
)

func (e *Engine) beginStreamTurn() { e.turn = turn{owner: streamsTurn, began: e.now} }

// takeTurns makes one decision, and reports whether there was one to make. A
// page is accepted only once the one before it is encoded, which is what bounds
// the memory of reading ahead.
func (e *Engine) takeTurns() bool {
	if e.link.status != open {
		return false
	}
	t, room := &e.turn, len(e.outgoing.queue) == 0
	// Until the stream has shown whose deployment this is, no job may act on it.
	runsJobs := t.owner == streamsTurn && len(e.stream.unexplained) == 0
	if runsJobs {
		e.describeJobs()
		e.prepareSweep()
		e.prepareCheck()
		e.tendMemory()
	}
	switch {
	case runsJobs && e.jobsMayBegin():
		e.beginJobsTurn()
	case t.owner == streamsTurn && room && e.stream.next != nil && !e.copiesGoFirst() && !e.waitsForGap() && !e.workIsAccepted():
		e.acceptStreamPage()
	case t.owner == streamsTurn:
		return false
	case room && len(t.arrived) > 0:
		e.acceptScanPage()
	case room && e.sweep.next != nil:
		e.acceptCheckedKeys(&e.sweep)
	case room && e.check.next != nil:
		e.acceptCheckedKeys(&e.check)
	case len(t.cursors) == 0 && e.sweep.status != checking && e.check.status != checking:
		e.endJobsTurn()
	default:
		return false
	}
	return true
}

// jobsMayBegin reports whether the stream's turn is over: a job is ready, and the
// stream has reached the time at which it was described, or has no more changes.
func (e *Engine) jobsMayBegin() bool {
	ready, target := false, cdc.Time{}
	for _, k := range e.readyChecks() {
		ready, target = true, cdc.Later(target, k.seenAt)
	}
	describing, gathered := false, ready
	for _, j := range e.jobs.active {
		if j.described == nil {
			describing = true
			continue
		}
		ready, target = true, cdc.Later(target, j.described.Collection.SeenAt)
		gathered = gathered || e.due(j.describedAt.Add(gatherTime))
	}
	if !ready || describing && !gathered {
		return false
	}

	s, t := &e.stream, &e.turn
	// The changes of a transaction share a time, so reaching it may not be enough.
	at := e.emitted.Position.Timestamp()
	if e.copiesGoFirst() || at.After(target) || at.Equal(target) && t.busy && !s.behind {
		return true
	}
	grace := quietGrace
	if t.busy {
		grace = busyGrace
	}
	return s.next == nil && !s.behind && e.due(s.askedAt.Add(grace)) && e.due(t.began.Add(grace))
}

func (e *Engine) beginJobsTurn() {
	length := interleavedTurn
	if e.copiesGoFirst() {
		length = soleTurn
	}
	checks := e.readyChecks()
	// A position can lie a tick past the cluster's time, which no read may name.
	after := cdc.Earlier(e.emitted.Position.Timestamp(), e.stream.clock)
	e.turn = turn{owner: jobsTurn, began: e.now, after: after, until: e.now.Add(length), askedAt: e.now}
	e.turn.jobs = slices.DeleteFunc(slices.Clone(e.jobs.active), func(j *job) bool { return j.described == nil })

	budget := e.opts.Budget
	left, pageBytes := budget.CopyPages, budget.copyPage(len(e.turn.jobs)*budget.Ranges)
	for _, j := range e.turn.jobs {
		job := e.plan(j, after)
		e.watch(job)
		left = e.openCursors(j, job, pageBytes, left)
	}
	for _, k := range checks {
		e.beginChecking(k)
	}
}

func (e *Engine) endJobsTurn() {
	had := e.turn.jobs
	e.beginStreamTurn()
	var failed []*job
	for _, j := range had {
		j.described = nil
		if j.err != nil {
			failed = append(failed, j)
			continue
		}
		e.jobs.failures[j.id] = 0
		if job, _ := e.emitted.Job(j.id); job.Finished() {
			e.finishCopy(j, job)
		}
	}
	for _, j := range failed {
		if e.link.status == open {
			e.copyFailed(j, j.err)
		}
	}
}
