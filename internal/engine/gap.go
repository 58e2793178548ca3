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
			"Enlarge the oplog (replSetResizeOplog) or speed up the output; then remove the member \"repairs\" from the checkpoint, or delete its key to start over, and restart", state.Repairs)
	case o.OnGap == Fail:
		ways = "To copy the collections again, set stream_snapshot: true or gap_repair. To skip the lost span, set on_unresumable_position: reset. " +
			"To start over, delete the key. Then restart"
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
	from, to, action := e.emitted.Position.Time(), o.Position, e.opts.OnGap
	edits := []checkpoint.Edit{checkpoint.Jump{Position: to, Repair: action == Repair}}
	edits = append(edits, e.aliasesAfterGap(o.Collections)...)
	edits = append(edits, e.collectionsAfterGap(o.Collections)...)

	outcome, recoversDeletes := "are skipped, as on_unresumable_position: reset asks. A backfill can copy them", false
	switch {
	case action == Repair && e.opts.KnownKeys:
		outcome, recoversDeletes = "are repaired by a copy", true
		edits = append(edits, checkpoint.Schedule{Job: checkpoint.Job{JobID: checkKeys, Reason: cdc.Gap}})
	case action == Repair:
		outcome = "are repaired by a copy, except for deletes, which need gap_repair.known_keys"
	}
	e.logf(Warn, "The position has left the oplog. The changes of %s %s", span(from, to.Time()), outcome)
	e.command(CountGap{Action: action})
	lost := &cdc.Lost{Start: from, End: to.Time(), Action: string(action), RecoversDeletes: recoversDeletes}
	e.announce(&cdc.Control{Operation: "gap", Database: e.opts.Scope.Database, Lost: lost, Time: to.Timestamp(), Identity: dataOf(to)}, edits...)
}

// collectionsAfterGap notes what has come and gone in a gap, and has each
// collection repaired. One that has gone gets a copy too, for its control events.
func (e *Engine) collectionsAfterGap(existing []*cdc.Collection) (edits []checkpoint.Edit) {
	repairs := e.opts.OnGap == Repair
	exists := map[cdc.Namespace]bool{}
	for _, coll := range existing {
		ns := coll.Namespace
		exists[ns] = true
		if e.emitted.Collections[ns].Status != checkpoint.Confirmed {
			edits = append(edits, checkpoint.Track{Namespace: ns, Status: checkpoint.Unconfirmed})
		}
		if repairs {
			edits = append(edits, e.repair(ns))
		}
	}
	for _, ns := range e.emitted.Namespaces() {
		c := e.emitted.Collections[ns]
		switch {
		case exists[ns]:
		case repairs && (c.Status != checkpoint.Awaited || len(c.Jobs) > 0):
			edits = append(edits, checkpoint.Track{Namespace: ns, Status: checkpoint.Vanished}, e.repair(ns))
		default:
			edits = append(edits, e.gone(ns, len(c.Jobs)))
		}
	}
	return edits
}

// repair has a collection copied anew. A copy that was under way starts again,
// since what it had passed may have changed in the gap, and may skip no more
// than it did.
func (e *Engine) repair(ns cdc.Namespace) checkpoint.Edit {
	job := newCopy(ns, cdc.Gap, false)
	job.Since = e.emitted.Position.Time().Unix()
	if unfinished, found := e.emitted.Job(job.JobID); found {
		job.Since = unfinished.Since
	}
	return checkpoint.Schedule{Job: job}
}

// dataOf returns the part of a position that goes into an event_id.
func dataOf(p cdc.Position) string {
	data, _ := p.Parts()
	return data
}
