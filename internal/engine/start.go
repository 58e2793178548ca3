package engine

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// start is what an engine began from.
type start struct {
	from         origin
	missingParts int
}

type origin uint8

const (
	fromNothing origin = iota
	fromBareToken
	fromCheckpoint
)

func startOf(stored *checkpoint.Checkpoint) *start {
	switch {
	case stored == nil:
		return &start{from: fromNothing}
	case stored.Version == 0:
		return &start{from: fromBareToken}
	default:
		return &start{from: fromCheckpoint, missingParts: stored.MissingParts}
	}
}

// Admit refuses a checkpoint that is another pipeline's. Going on from it would
// skip the changes that came while the other one moved it.
func (o *Options) Admit(stored *checkpoint.Checkpoint) error {
	if stored == nil || stored.Version == 0 {
		return nil
	}
	if stored.Database != o.Scope.Database {
		return fmt.Errorf("the checkpoint at %s belongs to database %q, not %q: give this input a checkpoint_key of its own", o.Checkpoint, stored.Database, o.Scope.Database)
	}
	if _, err := cdc.CompilePatterns(stored.Patterns); err != nil {
		return fmt.Errorf("the checkpoint at %s is corrupt: %w", o.Checkpoint, err)
	}
	all := stored.Namespaces()
	samePattern := slices.ContainsFunc(stored.Patterns, func(p string) bool { return slices.Contains(o.Scope.Patterns.Texts, p) })
	// A name that never existed may be a typo that has just been corrected.
	used := slices.IndexFunc(all, func(ns cdc.Namespace) bool { return stored.Collections[ns].Status != checkpoint.Awaited })
	if used < 0 || samePattern || stored.MissingParts > 0 || slices.ContainsFunc(all, o.Scope.Captures) {
		return nil
	}
	return fmt.Errorf("the checkpoint at %s belongs to a pipeline that captures %q, and none of this one's collections: give this input a checkpoint_key of its own. "+
		"To move that pipeline to other collections, start it once with both, or delete the key to start over", o.Checkpoint, all[used].Collection)
}

// fit fits the stored state to the configuration: it forgets what is no longer
// captured, and schedules the copies that are due.
func (e *Engine) fit(s *start, o Opened) {
	e.logStart(s, o.Position)
	followed, _ := cdc.CompilePatterns(e.emitted.Patterns) // Admit has compiled them
	edits := []checkpoint.Edit{checkpoint.SetScope{Database: e.opts.Scope.Database, Patterns: e.opts.Scope.Patterns.Texts}}
	if s.from == fromNothing {
		edits = append(edits, checkpoint.Jump{Position: o.Position})
	}
	edits = append(edits, e.unwanted()...)

	copies := e.opts.Snapshot || s.missingParts > 0 && e.opts.OnGap == Repair
	var skipped []string
	tracked := map[cdc.Namespace]bool{}
	track := func(ns cdc.Namespace, status checkpoint.Status, uuid cdc.UUID) bool {
		if _, known := e.emitted.Collections[ns]; known || tracked[ns] {
			return false
		}
		tracked[ns] = true
		edits = append(edits, checkpoint.Track{Namespace: ns, Status: status, UUID: uuid})
		return true
	}
	for _, coll := range o.Collections {
		ns := coll.Namespace
		switch {
		case s.from == fromBareToken, s.missingParts == 0 && followed.Match(ns.Collection):
			track(ns, checkpoint.Unconfirmed, cdc.NoUUID)
		case copies:
			if track(ns, checkpoint.Unconfirmed, cdc.NoUUID) {
				edits = append(edits, checkpoint.Schedule{Job: newCopy(ns, cdc.Initial, s.from == fromNothing)})
			}
		case track(ns, checkpoint.Confirmed, coll.UUID) && s.from == fromCheckpoint:
			skipped = append(skipped, ns.Collection)
		}
	}
	// One that does not exist yet comes through the stream whole.
	for _, ns := range e.opts.Scope.Listed() {
		track(ns, checkpoint.Awaited, cdc.NoUUID)
	}
	for _, b := range e.opts.UnfinishedBackfills(e.emitted) {
		if job, stored := e.emitted.Job(b.job().JobID); !stored || !e.wanted(job) {
			track(b.Namespace, checkpoint.Awaited, cdc.NoUUID)
			edits = append(edits, checkpoint.Schedule{Job: b.job()})
		}
	}
	if len(skipped) > 0 {
		e.logf(Warn, "%s new to the checkpoint, so only changes after its position are delivered. Set stream_snapshot: true, or add a backfill, to copy the rest", listOf(skipped))
	}
	e.record(edits...)
}

// unwanted returns the edits that remove what the configuration no longer has.
func (e *Engine) unwanted() (edits []checkpoint.Edit) {
	for _, job := range e.emitted.AllJobs() {
		if !e.wanted(job) {
			edits = append(edits, checkpoint.Cancel{Job: job.JobID})
		}
	}
	var dropped []string
	for _, ns := range e.emitted.Namespaces() {
		if !e.opts.Scope.Captures(ns) {
			edits, dropped = append(edits, checkpoint.Forget{Namespace: ns}), append(dropped, ns.Collection)
		}
	}
	if len(dropped) > 0 {
		e.logf(Warn, "%s no longer captured, and forgotten by the checkpoint. If another pipeline has this checkpoint_key too, give each its own", listOf(dropped))
	}
	return edits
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
	case job.Reason == cdc.Backfill:
		b := e.backfillOf(job.JobID)
		return b != nil && b.job().Filter == job.Filter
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
		if b.ID == id.Backfill && b.Namespace == id.Namespace {
			return &e.opts.Backfills[i]
		}
	}
	return nil
}

func (b *Backfill) job() checkpoint.Job {
	job := newCopy(b.Namespace, cdc.Backfill, false)
	job.Backfill = b.ID
	if len(cdc.FieldNames(b.Filter)) > 0 {
		job.Filter = strconv.FormatUint(xxhash.Sum64(b.Filter), 16)
	}
	return job
}

func newCopy(ns cdc.Namespace, reason cdc.Reason, first bool) checkpoint.Job {
	return checkpoint.Job{JobID: checkpoint.JobID{Namespace: ns, Kind: checkpoint.Copy}, Reason: reason, First: first}
}

func (e *Engine) logStart(s *start, opened cdc.Position) {
	where, startAt := e.opts.Checkpoint, e.opts.StartAt
	if s.from == fromNothing {
		what := "earlier changes and the existing documents are not delivered"
		if e.opts.Snapshot {
			what = "the existing documents are copied"
		} else if !startAt.IsZero() {
			what = "start_at asks for that time"
		}
		e.logf(Info, "There is no checkpoint at %s, so this is a fresh start at %s: %s", where, stamp(opened.Time()), what)
		return
	}
	held := "checkpoint"
	if s.from == fromBareToken {
		held = "bare resume token"
	}
	e.logf(Info, "Resuming at %s from the %s at %s; unfinished jobs: %d", stamp(e.emitted.Position.Time()), held, where, len(e.emitted.AllJobs()))
	if !startAt.IsZero() {
		e.logf(Warn, "start_at is ignored, because there is a checkpoint. To start at %s, delete %s", stamp(startAt), where)
	}
	if s.missingParts > 0 {
		e.command(CountError{CheckpointError})
		e.logf(Error, "The cache has lost %d parts of the checkpoint at %s. Their collections count as newly added, with new schemas. Use a cache that neither expires nor evicts entries", s.missingParts, where)
	}
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
