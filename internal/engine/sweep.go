package engine

import (
	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// A sweep is one pass over the log of remembered keys, for every collection that
// is due when it begins. One that becomes due meanwhile gets the next pass.

// sweepIsDue notes that the destination may hold rows which a collection lacks.
func (e *Engine) sweepIsDue(ns cdc.Namespace, reason cdc.Reason) {
	keys := e.emitted.Keys
	if !keys.Whole() {
		e.deletesAreMissing()
	}
	was := e.emitted.Collections[ns].Sweep
	if was.Reason == cdc.Rekeyed {
		reason = cdc.Rekeyed
	}
	if keys.Status == checkpoint.NoKeys && reason != cdc.Rekeyed {
		return
	}
	if was != (checkpoint.Sweep{Reason: reason}) {
		e.edit(checkpoint.SetSweep{Namespace: ns, Sweep: checkpoint.Sweep{Reason: reason}})
	}
	if e.sweep.status == notDue || e.sweep.status == awaitingStream {
		e.sweep.status = awaitingOthers
	}
}

// rowsStay notes that the rows of a collection outlast its entry.
func (e *Engine) rowsStay(ns cdc.Namespace) {
	if keys := e.emitted.Keys; e.opts.OnGap == Repair {
		e.memory.leftSince, e.memory.leftMark = true, e.outgoing.accepted
		keys.Left = keys.Left.With(ns)
		// The listing that is to complete the log may come too late for its keys.
		keys.Lossy = keys.Lossy || keys.Status == checkpoint.Building
		e.edit(checkpoint.SetKeys{Keys: keys})
	}
}

// sweeps lists the collections that are due, and those of them that are running.
func (e *Engine) sweeps() (due, running []cdc.Namespace) {
	for _, ns := range e.emitted.Namespaces() {
		sweep := e.emitted.Collections[ns].Sweep
		if sweep.Due() {
			due = append(due, ns)
		}
		if sweep.Running {
			running = append(running, ns)
		}
	}
	return due, running
}

// prepareSweep begins a pass once the log has every key that made it due. A new
// form of key can be seen before the stream's last change under the old one, so
// the stream must first reach the time at which it was seen.
func (e *Engine) prepareSweep() {
	k := &e.sweep
	if e.mayPrepare(k) && !e.memory.relisting() {
		e.copyRekeyed()
		due, running := e.sweeps()
		_, stored := e.emitted.Job(sweepKeys)
		switch {
		case stored && len(running) > 0:
			e.resumeSweep(running)
		case stored:
			e.edit(checkpoint.Cancel{Job: sweepKeys})
			fallthrough
		default:
			k.status, k.target = awaitingStream, e.stream.clock
		}
		if len(due) == 0 {
			k.status = notDue
		}
	}
	if k.status == awaitingStream && !e.copiesGoFirst() && e.reached(k.target) {
		due, _ := e.sweeps()
		for _, ns := range due {
			e.edit(checkpoint.SetSweep{Namespace: ns, Sweep: checkpoint.Sweep{Reason: e.emitted.Collections[ns].Sweep.Reason, Running: true}})
		}
		e.announce(nil)
		k.status, k.mark = awaitingAcks, e.mark()
	}
	// No delete goes out before a checkpoint says that it may have.
	if k.status == awaitingAcks && e.saving.stored >= k.mark {
		_, running := e.sweeps()
		if len(running) == 0 {
			// Its collections have gone, or are due again.
			k.status = awaitingOthers
			return
		}
		keys := e.keys()
		plan := checkpoint.Plan{
			Started: cdc.Earlier(e.emitted.Position.Timestamp(), e.stream.clock),
			Piece:   keys.First.Piece, LastPiece: keys.End.Piece, Estimated: keys.Count(),
		}
		e.edit(checkpoint.Schedule{Job: checkpoint.Job{JobID: sweepKeys, Reason: cdc.Gap, Plan: plan}})
		e.logf(Info, "Checking about %d remembered keys for the deletes that are due in %d collections", plan.Estimated, len(running))
		e.resumeSweep(running)
	}
}

// copyRekeyed has documents sent under their new keys by a copy. A sweep does that
// as it deletes the old keys, but only for those that are remembered.
func (e *Engine) copyRekeyed() {
	for _, ns := range e.emitted.Namespaces() {
		if c := e.emitted.Collections[ns]; e.needsCopy(c.Sweep) {
			e.edit(checkpoint.SetSweep{Namespace: ns})
			if c.Status.Present() {
				e.replace(ns)
			} else {
				e.sweepIsDue(ns, cdc.Dropped)
				e.forgetIfGone(ns)
			}
		}
	}
}

func (e *Engine) needsCopy(s checkpoint.Sweep) bool {
	return s.Reason == cdc.Rekeyed && !e.emitted.Keys.Whole()
}

func (e *Engine) resumeSweep(collections []cdc.Namespace) {
	job, _ := e.emitted.Job(sweepKeys)
	e.sweep.status, e.sweep.task = listing, e.newTask()
	e.command(SweepKeys{Task: e.sweep.task, First: job.Piece, Last: job.LastPiece, Collections: collections, PageBytes: e.opts.Budget.StreamPage})
}

func (e *Engine) finishSweep() {
	// A listing takes the deleted keys out of the log, so that no later sweep names them again.
	const cheapToList = 1_000_000
	e.end(&e.sweep.task)
	e.sweep = keyCheck{id: sweepKeys, status: awaitingOthers}
	e.edit(checkpoint.Finish{Job: sweepKeys})
	_, running := e.sweeps()
	for _, ns := range running {
		if !e.needsCopy(e.emitted.Collections[ns].Sweep) {
			e.edit(checkpoint.SetSweep{Namespace: ns})
			e.forgetIfGone(ns)
		}
	}
	if keys := e.keys(); e.reports.meters[sweepKeys].deleted > 0 && keys.Count() <= cheapToList {
		e.relistIsDue()
	}
}
