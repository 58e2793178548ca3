package engine

import (
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

var (
	checkKeys  = checkpoint.JobID{Kind: checkpoint.CheckKeys}
	checkRetry = backOff{first: time.Second, longest: time.Minute}
)

// keyCheck runs the job that finds the deletes of a gap among the keys that the
// destination lists. If it fails, it lists them again.
type keyCheck struct {
	status   checkStatus
	failures int
	retryAt  time.Time
	// mark is the emission that must be delivered before the listing: a key that
	// reached the destination after it would never be checked.
	mark uint64

	task    Task
	listing KeysListed
	// begun says that this listing has had a turn.
	begun bool
	// seenAt is the cluster time of the task's last event.
	seenAt cdc.Time
	// next has arrived and is not yet accepted.
	next *KeysChecked
	// spared holds the listed collections whose keys are not deleted.
	spared []cdc.Namespace
}

type checkStatus uint8

const (
	notDue checkStatus = iota
	awaitingRepairs
	awaitingAcks
	listing
	awaitingTurn
	checking
)

func (e *Engine) prepareCheck() {
	k := &e.check
	if k.status == awaitingRepairs && e.due(k.retryAt) && !e.repairing() {
		k.status, k.mark = awaitingAcks, e.outgoing.accepted
		e.logf(Info, "Listing the known keys, once the messages sent so far are acknowledged")
	}
	if k.status == awaitingAcks && e.outgoing.delivered >= k.mark {
		k.status, k.task = listing, e.newTask()
		e.command(ListKeys{Task: k.task})
	}
}

// repairing reports whether a repair's copy is on its way. One that fails is not.
func (e *Engine) repairing() bool {
	repairs := func(id checkpoint.JobID) bool {
		job, _ := e.emitted.Job(id)
		return job.Reason == cdc.Gap && e.jobs.failures[id] == 0
	}
	return slices.ContainsFunc(e.jobs.active, func(j *job) bool { return repairs(j.id) }) || slices.ContainsFunc(e.jobs.queue, repairs)
}

func (e *Engine) onKeysListed(listed KeysListed) {
	if k := &e.check; listed.Task == k.task {
		k.status, k.listing, k.seenAt = awaitingTurn, listed, listed.SeenAt
		e.stream.clock = cdc.Later(e.stream.clock, listed.SeenAt)
	}
}

// checkIsReady makes a listing with an absent collection wait for the stream,
// which may yet report that it went after the gap, and so keeps its rows.
func (e *Engine) checkIsReady() bool {
	k := &e.check
	return k.status == awaitingTurn && (!k.listing.Absent || e.emitted.Position.Timestamp().After(k.listing.SeenAt))
}

func (e *Engine) beginChecking() {
	k := &e.check
	if !k.begun {
		plan := checkpoint.Plan{Started: e.turn.after, Ranges: []cdc.Range{{}}, Estimated: k.listing.Total}
		job := checkpoint.Job{JobID: checkKeys, Reason: cdc.Gap, Plan: plan}
		e.record(checkpoint.Schedule{Job: job})
		e.watch(job)
	}
	k.status, k.begun = checking, true
	e.command(Next{Task: k.task, After: e.turn.after})
}

func (e *Engine) onKeysChecked(checked KeysChecked) {
	if k := &e.check; checked.Task == k.task {
		k.next, k.seenAt = &checked, checked.SeenAt
		e.stream.clock = cdc.Later(e.stream.clock, checked.SeenAt)
	}
}

func (e *Engine) acceptCheckedKeys() {
	k, checked := &e.check, e.check.next
	k.next, e.turn.askedAt = nil, e.now
	job, _ := e.emitted.Job(checkKeys)
	for _, missing := range checked.Missing {
		if e.spares(missing.Collection) {
			continue
		}
		origin := &cdc.Origin{Collection: missing.Collection, Reason: cdc.Gap, Started: job.Started, After: e.turn.after}
		e.accept(emission{content: cdc.Content{Deletes: missing.Keys, Origin: origin}})
		e.reports.meters[checkKeys].deleted += len(missing.Keys)
	}
	e.accept(emission{edits: []checkpoint.Edit{checkpoint.Progress{Job: checkKeys, Done: checked.Done}}})

	switch {
	case checked.Done == k.listing.Total:
		e.finishCheck()
	case e.now.After(e.turn.until):
		k.status = awaitingTurn
	default:
		e.command(Next{Task: k.task, After: e.turn.after})
	}
}

// spares reports whether a collection is absent for another reason than the gap.
// A drop or a rename emits no deletes.
func (e *Engine) spares(coll *cdc.Collection) bool {
	k, ns := &e.check, coll.Namespace
	if coll.Exists() || e.emitted.Collections[ns].Status == checkpoint.Vanished {
		return false
	}
	if !slices.Contains(k.spared, ns) {
		k.spared = append(k.spared, ns)
		e.logf(Warn, "gap_repair.known_keys lists collection %q, which does not exist and did not go in the gap; its keys are not deleted", ns.Collection)
	}
	return true
}

func (e *Engine) finishCheck() {
	e.end(&e.check.task)
	e.check = keyCheck{}
	edits := []checkpoint.Edit{checkpoint.Finish{Job: checkKeys}}
	for _, ns := range e.emitted.Namespaces() {
		if c := e.emitted.Collections[ns]; c.Status == checkpoint.Vanished {
			edits = append(edits, e.gone(ns, len(c.Jobs)))
		}
	}
	e.record(edits...)
}

func (e *Engine) checkFailed(err error) {
	e.end(&e.check.task)
	failures := e.check.failures + 1
	wait := checkRetry.after(failures)
	e.check = keyCheck{status: awaitingRepairs, failures: failures, retryAt: e.now.Add(wait)}
	e.command(CountError{KnownKeysError})
	e.logf(Error, "gap_repair.known_keys: %v. The deletes of the gap are not recovered yet; the listing starts again in %v", err, wait)
}
