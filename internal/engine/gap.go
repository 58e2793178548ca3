package engine

import (
	"fmt"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// MostRepairs is how many repairs in a row are made before the input gives up.
const MostRepairs = 3

// RefuseGap says why the input must not carry on past a lost position, or
// returns nil if it may.
func (o *Options) RefuseGap(state *checkpoint.State, lost error, now time.Time) error {
	var ways string
	switch {
	case o.OnGap == Repair && state.Repairs >= MostRepairs:
		ways = fmt.Sprintf("Repairs have stopped: %d in a row each lost the oplog again before the stream had moved. "+
			"Enlarge the oplog (replSetResizeOplog) or speed up the output; then stop the pipeline, run mongocdc checkpoint accept, and start it", state.Repairs)
	case o.OnGap == Fail:
		ways = "To copy the collections again, set stream_snapshot: true or gap_repair. To skip the lost span, set on_unresumable_position: reset. " +
			"To start over, run mongocdc checkpoint reset. Then restart"
	default:
		return nil
	}
	return fmt.Errorf("%w, so the changes of %s cannot be read. The checkpoint is kept at %s, and nothing is delivered. %s",
		lost, span(state.Position.Time(), now), o.Checkpoint, ways)
}

func span(from, to time.Time) string {
	return fmt.Sprintf("%s to %s (%v)", stamp(from), stamp(to), to.Sub(from).Round(time.Second))
}

// passGap moves to a new position and schedules the repair. They are one
// emission, so that no checkpoint has the position without the repair.
func (e *Engine) passGap(o Opened) {
	e.flushEdits()
	from, to, action, lost := e.emitted.Position.Time(), o.Position, e.opts.OnGap, e.link.lost
	since := from.Unix()
	cause := "The position has left the oplog"
	if lost.OtherHistory != "" {
		// What a restore has undone has an old date, or none.
		cause, since = fmt.Sprintf("The deployment has another history than the checkpoint: %s", lost.OtherHistory), 0
	} else {
		to = max(to, e.emitted.Position)
	}
	e.edit(checkpoint.Jump{Position: to, Repair: action == Repair, OtherHistory: lost.OtherHistory != ""})
	e.noteOtherDeployment(o.Collections)
	e.aliasesAfterGap(o.Collections)
	e.aheadAfterGap()
	e.collectionsAfterGap(o.Collections, since)
	if !e.emitted.Keys.LateUntil.IsZero() {
		// A late message may have put back a row of a collection that has gone, and gets no sweep.
		e.deletesAreMissing()
	}

	recoversDeletes := action == Repair && (e.opts.KnownKeys || e.emitted.Keys.Whole())
	outcome := "are skipped, as on_unresumable_position: reset asks. A backfill can copy them"
	if recoversDeletes {
		outcome = "are repaired by a copy, and by a sweep for their deletes"
	} else if action == Repair {
		outcome = "are repaired by a copy, except for deletes, which need complete remembered_keys or gap_repair.known_keys"
	}
	if action == Repair && e.opts.KnownKeys {
		e.edit(checkpoint.Schedule{Job: checkpoint.Job{JobID: checkKeys, Reason: cdc.Gap}})
	}
	e.logf(Warn, "%s. The changes of %s %s", cause, span(from, to.Time()), outcome)
	e.command(CountGap{Action: action})
	event := &cdc.Lost{Start: from, End: to.Time(), Action: string(action), RecoversDeletes: recoversDeletes}
	e.announce(&cdc.Control{Operation: "gap", Database: e.opts.Scope.Database, Lost: event, Time: to.Timestamp(), Identity: dataOf(to)})
	e.saving.gap = e.mark()
}

// waitsForGap reports whether changes wait until the last gap is stored. A restart from
// before it may find the position after all, and send an insert that the gap skipped. The
// delete after that must not be a repeat, which a destination may skip under strict
// ordering. Under any other, the wait could only stall an output that wants a full batch.
func (e *Engine) waitsForGap() bool {
	return e.opts.Ordering == OrderStrictly && e.saving.stored < e.saving.gap
}

// collectionsAfterGap notes what has come and gone in a gap, and has each
// collection repaired. One that has gone gets a copy too, for its control events.
func (e *Engine) collectionsAfterGap(existing []*cdc.Collection, since int64) {
	repairs := e.opts.OnGap == Repair
	exists := map[cdc.Namespace]bool{}
	for _, coll := range existing {
		ns := coll.Namespace
		exists[ns] = true
		if e.emitted.Collections[ns].UUID != coll.UUID {
			e.track(ns)
		}
		if repairs {
			e.repair(ns, since)
			e.sweepIsDue(ns, cdc.Gap)
		}
	}
	for _, ns := range e.emitted.Namespaces() {
		c := e.emitted.Collections[ns]
		if exists[ns] || c.Status == checkpoint.Awaited && len(c.Jobs) == 0 {
			continue
		}
		e.leave(ns)
		if repairs {
			e.edit(checkpoint.Track{Namespace: ns, Status: checkpoint.Vanished})
			e.repair(ns, since)
		}
		e.forgetIfGone(ns)
	}
}

// repair has a collection copied anew. A copy that was under way starts again,
// since what it had passed may have changed in the gap, and may skip no more
// than it did.
func (e *Engine) repair(ns cdc.Namespace, since int64) {
	job := newCopy(ns, cdc.Gap, false)
	// A sweep may have deleted the rows of a collection that was away for a while.
	if sweep := e.emitted.Collections[ns].Sweep; sweep.Running && (sweep.Reason != cdc.Gap || e.opts.OnDrop == DeleteRows) {
		since = 0
	}
	job.Since = since
	if unfinished, found := e.emitted.Job(job.JobID); found {
		job.Since = min(since, unfinished.Since)
	}
	e.edit(checkpoint.Schedule{Job: job})
}

// dataOf returns the part of a position that goes into an event_id.
func dataOf(p cdc.Position) string {
	data, _ := p.Parts()
	return data
}
