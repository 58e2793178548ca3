package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// fit fits the stored state to the configuration: it forgets what is no longer
// captured, and schedules the copies that are due.
func (e *Engine) fit(s *start, o Opened) {
	e.logStart(s, o.Position)
	followed, _ := e.emitted.Compile() // Admit has compiled it
	scope := checkpoint.Scope{Database: e.opts.Scope.Database, DatabasePatterns: e.opts.Scope.Databases.Texts, Patterns: e.opts.Scope.Patterns.Texts}
	if len(scope.DatabasePatterns) > 0 {
		scope.Names = e.opts.Scope.Names
	}
	e.edit(checkpoint.SetScope{Scope: scope})
	if s.from == fromNothing {
		e.edit(checkpoint.Jump{Position: o.Position})
		e.memory.fresh = true
	}
	e.fitMemory(s.from == fromNothing && e.opts.Snapshot)
	e.forgetUnwanted()
	// A late message may have been made under a former filter, and no change undoes it.
	refilter := e.emitted.Rewound && !e.emitted.Position.Timestamp().After(e.emitted.FilteredAt)
	e.fitRewind()

	var skipped []string
	for _, coll := range o.Collections {
		ns := coll.Namespace
		if _, tracked := e.emitted.Collections[ns]; tracked {
			continue
		}
		e.track(ns)
		switch {
		case s.from == fromBareToken, s.missingParts == 0 && followed.Captures(ns):
		case s.missingParts > 0 && e.opts.OnGap == Repair:
			// Its entry may have had a repair or a sweep.
			e.edit(checkpoint.Schedule{Job: newCopy(ns, cdc.Gap, false)})
			e.sweepIsDue(ns, cdc.Gap)
		case e.opts.Snapshot:
			e.edit(checkpoint.Schedule{Job: newCopy(ns, cdc.Initial, s.from == fromNothing)})
		default:
			// Unconfirmed, its backfills wait for the stream to tell its former names.
			if len(e.opts.Excluding) == 0 || s.from == fromNothing && e.opts.StartAt.IsZero() {
				e.edit(checkpoint.Track{Namespace: ns, Status: checkpoint.Confirmed, UUID: coll.UUID})
			}
			e.relistIsDue()
			skipped = append(skipped, ns.Collection)
		}
	}
	if len(skipped) > 0 && s.from == fromCheckpoint {
		e.logf(Warn, "%s new to the checkpoint, so only changes after its position are delivered. Set stream_snapshot: true, or add a backfill, to copy the rest", listOf(skipped))
	}
	// One that does not exist yet comes through the stream whole.
	for _, ns := range e.opts.Scope.Listed() {
		e.await(ns)
	}
	e.fitFilters(refilter)
	e.noteFirstCopies(o.Collections)
	e.fitBackfills()
	if _, checks := e.emitted.Job(checkKeys); e.opts.KnownKeys && !checks && !e.emitted.MissingDeletes.IsZero() {
		e.edit(checkpoint.Schedule{Job: checkpoint.Job{JobID: checkKeys, Reason: cdc.Gap}})
	}
}

// fitRewind begins again each copy that began at or after the position. A repeated
// change or a late read would be older than its start, and a sink would delete the
// row at its end.
func (e *Engine) fitRewind() {
	if !e.emitted.Rewound {
		return
	}
	for _, job := range e.emitted.AllJobs() {
		if job.Kind == checkpoint.Copy && !job.Started.Before(e.emitted.Position.Timestamp()) {
			job.Plan = checkpoint.Plan{}
			e.edit(checkpoint.Schedule{Job: job})
		}
	}
	for _, ns := range e.emitted.Namespaces() {
		c := e.emitted.Collections[ns]
		if !c.Status.Present() {
			continue
		}
		// A late message may be of a collection that had the name before.
		e.edit(checkpoint.SetAhead{Namespace: ns, Ahead: true})
		// Or it may have a former key, and before 6.0 no event repeats that change.
		if !e.emitted.Position.Timestamp().After(c.RekeyedAt) {
			e.sweepIsDue(ns, cdc.Rekeyed)
		}
	}
	e.edit(checkpoint.Replan{})
}

// await gives a collection an entry, if it has none.
func (e *Engine) await(ns cdc.Namespace) {
	if _, tracked := e.emitted.Collections[ns]; !tracked {
		e.edit(checkpoint.Track{Namespace: ns, Status: checkpoint.Awaited})
	}
}

// forgetUnwanted removes what the configuration no longer has.
func (e *Engine) forgetUnwanted() {
	for _, job := range e.emitted.AllJobs() {
		if !e.wanted(job) {
			e.edit(checkpoint.Cancel{Job: job.JobID})
		}
	}
	var dropped []string
	for _, ns := range e.emitted.Namespaces() {
		if !e.opts.Scope.Captures(ns) {
			e.rowsStay(ns)
			e.edit(checkpoint.Forget{Namespace: ns})
			dropped = append(dropped, ns.Collection)
		}
	}
	if len(dropped) > 0 {
		e.logf(Warn, "%s no longer captured, and forgotten by the checkpoint. If another pipeline has this checkpoint_key too, give each its own", listOf(dropped))
	}
}

// fitFilters brings the destination into line with each filter that was edited,
// or with all.
func (e *Engine) fitFilters(all bool) {
	for _, ns := range e.emitted.Namespaces() {
		c, filter := e.emitted.Collections[ns], e.opts.Filters.Of(ns.Collection)
		if c.Filter == filter && !all {
			continue
		}
		e.edit(checkpoint.SetForm{Namespace: ns, Key: c.Key, Filter: filter})
		if c.Status == checkpoint.Awaited {
			continue
		}
		e.edit(checkpoint.Refilter{})
		e.logf(Info, "The filter of collection %q has changed, so the destination is brought into line with it", e.name(ns))
		job := e.restartedCopy(ns)
		if unfinished, found := e.emitted.Job(job.JobID); found {
			job.Reason = unfinished.Reason
		}
		if job.Reason == cdc.Initial && !e.opts.Snapshot {
			job.Reason = cdc.Gap
		}
		e.edit(checkpoint.Schedule{Job: job})
		e.sweepIsDue(ns, cdc.Filtered)
		if filter != "" && e.opts.OnGap != Repair {
			// No keys are kept, so the rows that no longer match stay.
			e.doubtDeletes()
		}
	}
}

// fitBackfills schedules each backfill that has not begun, in every database that it is for.
func (e *Engine) fitBackfills() {
	begun := map[string]bool{}
	for _, job := range e.emitted.AllJobs() {
		begun[job.Backfill] = true
	}
	for _, b := range e.opts.UnfinishedBackfills(e.emitted) {
		if begun[b.ID] {
			continue
		}
		for _, ns := range e.namespacesOf(b.Namespace) {
			job := newCopy(ns, cdc.Backfill, false)
			job.Backfill, job.Filter = b.ID, b.digest()
			e.await(ns)
			e.edit(checkpoint.Schedule{Job: job})
		}
	}
}

// namespacesOf returns ns or, if that has no database, each tracked one of its name.
func (e *Engine) namespacesOf(ns cdc.Namespace) []cdc.Namespace {
	if ns.Database != "" {
		return []cdc.Namespace{ns}
	}
	return slices.DeleteFunc(e.emitted.Namespaces(), func(other cdc.Namespace) bool { return other.Collection != ns.Collection })
}

// listOf begins a sentence on some collections, up to its verb.
func listOf(names []string) string {
	if len(names) == 1 {
		return fmt.Sprintf("Collection %q is", names[0])
	}
	return fmt.Sprintf("Collection %q and %d more are", names[0], len(names)-1)
}

func (e *Engine) wanted(job checkpoint.Job) bool {
	switch {
	case job.Kind == checkpoint.CheckKeys:
		return e.opts.KnownKeys
	case job.Kind == checkpoint.SweepKeys:
		return e.opts.KeyBytes > 0
	case job.Request != 0:
		return true
	case job.Reason == cdc.Backfill:
		b := e.backfillOf(job.JobID)
		return b != nil && b.digest() == job.Filter
	default:
		return job.Reason == cdc.Gap || e.opts.Snapshot
	}
}

// UnfinishedBackfills returns those that a state does not have as finished.
func (o *Options) UnfinishedBackfills(state *checkpoint.State) []Backfill {
	return slices.DeleteFunc(slices.Clone(o.Backfills), func(b Backfill) bool { return slices.Contains(state.Backfills, b.ID) })
}

func (e *Engine) backfillOf(id checkpoint.JobID) *Backfill {
	for i, b := range e.opts.Backfills {
		if b.ID == id.Backfill && b.Namespace.Collection == id.Namespace.Collection && cmp.Or(b.Namespace.Database, id.Namespace.Database) == id.Namespace.Database {
			return &e.opts.Backfills[i]
		}
	}
	return nil
}

func (b *Backfill) digest() string {
	if len(cdc.FieldNames(b.Filter)) == 0 {
		return ""
	}
	return strconv.FormatUint(xxhash.Sum64(b.Filter), 16)
}
