package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

var (
	sweepKeys  = checkpoint.JobID{Kind: checkpoint.SweepKeys}
	checkKeys  = checkpoint.JobID{Kind: checkpoint.CheckKeys}
	checkRetry = backOff{first: time.Second, longest: time.Minute}
)

// keyCheck runs a job that asks the source about keys, and emits a delete for
// each that it lacks: the sweep of the remembered keys, or the check of known_keys.
type keyCheck struct {
	id       checkpoint.JobID
	status   checkStatus
	failures int
	retryAt  time.Time
	// heldUntil is what the stream must reach before a discarded step is read again.
	heldUntil cdc.Time
	// mark and target are what the job waits for before it begins.
	mark   uint64
	target cdc.Time

	task    Task
	listing KeysListed
	// begun says that the task has had a turn. The job had passed doneBefore keys by then.
	begun      bool
	doneBefore int64
	// seenAt is the cluster time of the task's last event.
	seenAt cdc.Time
	// next has arrived and is not yet accepted.
	next *KeysChecked
	// spared holds the collections of known_keys whose keys are not deleted.
	spared []cdc.Namespace
	// outdated says that more deletes have become due since known_keys began to list.
	outdated bool
}

type checkStatus uint8

const (
	notDue checkStatus = iota
	awaitingOthers
	awaitingStream
	awaitingAcks
	listing
	awaitingTurn
	checking
)

func keysOf(id checkpoint.JobID) string {
	if id == sweepKeys {
		return "remembered keys"
	}
	return "known keys"
}

// queueChecks resets both jobs for a new connection.
func (e *Engine) queueChecks() {
	e.sweep, e.check = keyCheck{id: sweepKeys, status: awaitingOthers}, keyCheck{id: checkKeys}
	if _, stored := e.emitted.Job(checkKeys); stored {
		e.check.status = awaitingOthers
	}
}

func (e *Engine) checkOf(task Task) *keyCheck {
	for _, k := range [...]*keyCheck{&e.sweep, &e.check} {
		if k.task == task {
			return k
		}
	}
	return nil
}

func (e *Engine) mayPrepare(k *keyCheck) bool {
	return k.status == awaitingOthers && !e.holdsDeletes() && e.due(k.retryAt) && e.reached(k.heldUntil)
}

// prepareCheck lists the known keys once the destination has all that was emitted:
// a key that reached it after the listing would never be checked.
func (e *Engine) prepareCheck() {
	k := &e.check
	sweeping := e.sweep.status != notDue && e.sweep.failures == 0
	if e.mayPrepare(k) && !sweeping && !e.copying() {
		k.status, k.mark = awaitingAcks, e.mark()
		e.logf(Info, "Listing the known keys, once the messages sent so far are acknowledged")
	}
	if k.status == awaitingAcks && e.outgoing.delivered >= k.mark {
		k.status, k.task = listing, e.newTask()
		e.command(CheckKnownKeys{Task: k.task})
	}
}

// copying reports whether a collection's own copy is on its way, which is to remember
// the keys of the rows that a check would spare. One that fails is not.
func (e *Engine) copying() bool {
	for id, failures := range e.jobs.failures {
		if failures == 0 && id == copyOf(id.Namespace) {
			return true
		}
	}
	return false
}

func (e *Engine) onKeysListed(listed KeysListed) {
	if k := e.checkOf(listed.Task); k != nil {
		k.status, k.listing, k.seenAt = awaitingTurn, listed, listed.SeenAt
		e.stream.clock = cdc.Later(e.stream.clock, listed.SeenAt)
	}
}

// readyChecks makes a listing with an absent collection wait for the stream,
// which may yet report that it went after the gap, and so keeps its rows.
func (e *Engine) readyChecks() (ready []*keyCheck) {
	for _, k := range [...]*keyCheck{&e.sweep, &e.check} {
		if k.status == awaitingTurn && (!k.listing.Absent || e.reached(k.listing.SeenAt)) {
			ready = append(ready, k)
		}
	}
	return ready
}

func (e *Engine) beginChecking(k *keyCheck) {
	if !k.begun {
		job, _ := e.emitted.Job(k.id)
		if k.id == checkKeys {
			job.Plan = checkpoint.Plan{Started: e.turn.after, Estimated: k.listing.Total}
			e.edit(checkpoint.Schedule{Job: job})
		}
		k.begun, k.doneBefore = true, job.Done
		e.watch(job)
	}
	k.status = checking
	e.command(Next{Task: k.task, After: e.turn.after})
}

func (e *Engine) onKeysChecked(checked KeysChecked) {
	if k := e.checkOf(checked.Task); k != nil {
		k.next, k.seenAt = &checked, checked.SeenAt
		e.stream.clock = cdc.Later(e.stream.clock, checked.SeenAt)
		e.holdCheck(k)
	}
}

func (e *Engine) acceptCheckedKeys(k *keyCheck) {
	checked := k.next
	k.next, k.failures, e.turn.askedAt = nil, 0, e.now
	if checked.Damaged {
		e.keysAreDamaged()
	}
	// Rows are spared or sent for a collection that the stream has yet to show, and
	// must be swept again if it goes in a gap.
	for _, ns := range checked.Existing {
		if c := e.emitted.Collections[ns]; c.Sweep.Due() && !c.Status.Present() {
			e.track(ns)
		}
	}
	job, _ := e.emitted.Job(k.id)
	for _, missing := range checked.Missing {
		reason, deletes := e.reasonToDelete(k, missing.Collection)
		if !deletes {
			continue
		}
		e.noteAlias(missing.Collection.Namespace, missing.Collection.UUID, missing.Collection.SeenAt)
		origin := &cdc.Origin{Collection: missing.Collection, Reason: reason, Backfill: k.id.Label(), Started: job.Started, After: e.turn.after}
		e.accept(emission{content: cdc.Content{Deletes: missing.Keys, Origin: origin}})
		e.accept(emission{content: cdc.Content{Reads: missing.Documents, Origin: origin}})
		e.reports.meters[k.id].deleted += len(missing.Keys)
	}
	job.Done, job.Piece = k.doneBefore+checked.Done, checked.Piece
	e.accept(emission{edits: []checkpoint.Edit{checkpoint.Schedule{Job: job}}})

	switch {
	case k.id == sweepKeys && job.Piece > job.LastPiece:
		e.finishSweep()
	case k.id == checkKeys && checked.Done == k.listing.Total:
		e.finishCheck()
	case e.now.After(e.turn.until):
		k.status = awaitingTurn
	default:
		e.command(Next{Task: k.task, After: e.turn.after})
	}
}

// reasonToDelete spares the rows of an absent collection, unless on_drop asks for
// their deletes, or known_keys lists them and the collection went in the gap.
func (e *Engine) reasonToDelete(k *keyCheck, coll *cdc.Collection) (reason cdc.Reason, deletes bool) {
	ns := coll.Namespace
	c := e.emitted.Collections[ns]
	deletes = coll.Exists() || e.opts.OnDrop == DeleteRows
	if k.id == sweepKeys {
		return c.Sweep.Reason, deletes && c.Sweep.Due()
	}
	deletes = deletes || c.Status == checkpoint.Vanished
	if !deletes && !slices.Contains(k.spared, ns) {
		k.spared = append(k.spared, ns)
		e.logf(Warn, "gap_repair.known_keys lists collection %q, which does not exist and did not go in the gap; its keys are not deleted", ns.Collection)
	}
	return cdc.Gap, deletes
}

func (e *Engine) finishCheck() {
	e.end(&e.check.task)
	outdated, spared := e.check.outdated, e.check.spared
	e.check = keyCheck{id: checkKeys}
	if outdated {
		e.check.status = awaitingOthers
		return
	}
	e.edit(checkpoint.Finish{Job: checkKeys})
	// The missing deletes may be among the rows that were spared.
	if len(spared) == 0 {
		e.edit(checkpoint.SetDoubts{Doubts: checkpoint.Doubts{Accepted: e.emitted.Accepted}})
	}
	for _, ns := range e.emitted.Namespaces() {
		e.forgetIfGone(ns)
	}
}

func (e *Engine) checkFailed(k *keyCheck, err error) {
	e.end(&k.task)
	if k.id == sweepKeys && errors.Is(err, cdc.ErrReplaced) {
		// It goes on with what has the name now.
		*k = keyCheck{id: k.id, status: awaitingOthers, failures: k.failures}
		return
	}
	wait := checkRetry.after(k.failures + 1)
	*k = keyCheck{id: k.id, status: awaitingOthers, failures: k.failures + 1, retryAt: e.now.Add(wait)}
	if k.id == sweepKeys {
		e.command(CountError{RememberedKeysError})
		e.logf(Error, "%v. Some deletes are not recovered yet; the sweep goes on in %v", err, wait)
		return
	}
	e.command(CountError{KnownKeysError})
	e.logf(Error, "gap_repair.known_keys: %v. The deletes of the gap are not recovered yet; the listing starts again in %v", err, wait)
}
