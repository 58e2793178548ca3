package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// A mistyped url must not empty a destination. So a deployment that shares no
// collection with the checkpoint, where no event explains that, is taken for
// another: it is a gap, and its deletes wait until the user accepts it.

// mostFormerUUIDs is enough to know the former deployment again.
const mostFormerUUIDs = 16

const (
	noSharedCollection = "it has none of the checkpoint's collections"
	formerDeployment   = "it is the former deployment, and the position is the other one's"
)

// unshared returns the UUIDs that are confirmed or being copied, unless one of them
// is among existing.
func (e *Engine) unshared(existing []*cdc.Collection) map[cdc.UUID]bool {
	confirmed := map[cdc.UUID]bool{}
	for ns, c := range e.emitted.Collections {
		job, _ := e.emitted.Job(copyOf(ns))
		// The stream may have passed the end of the collection that a copy began with.
		outdated := c.Sweep.Due() || e.emitted.Keys.Left.MayHave(ns)
		if c.Status == checkpoint.Confirmed {
			confirmed[c.UUID] = true
		} else if c.Status == checkpoint.Unconfirmed && job.UUID != cdc.NoUUID && !outdated && e.opts.OnGap == Repair {
			confirmed[job.UUID] = true
		}
	}
	if slices.ContainsFunc(existing, func(c *cdc.Collection) bool { return confirmed[c.UUID] }) {
		return nil
	}
	return confirmed
}

// hasFormer reports whether a listing is of the deployment whose rows are held.
func (e *Engine) hasFormer(existing []*cdc.Collection) bool {
	return slices.ContainsFunc(existing, func(c *cdc.Collection) bool { return slices.Contains(e.emitted.FormerUUIDs, c.UUID) })
}

// newcomers returns the listed collections, if the checkpoint has none that could
// show that its position is this deployment's.
func (e *Engine) newcomers(existing []*cdc.Collection) map[cdc.Namespace]bool {
	if l := e.link; !e.opts.Snapshot || l.lost != nil || l.start != nil && l.start.from != fromCheckpoint {
		return nil
	}
	for _, c := range e.emitted.Collections {
		if c.Status.Present() {
			return nil
		}
	}
	names := map[cdc.Namespace]bool{}
	for _, coll := range existing {
		names[coll.Namespace] = true
	}
	return names
}

// copyNewcomer has a newcomer copied that the stream has not seen created. It may
// be older than the position, as when url has just been corrected.
func (e *Engine) copyNewcomer(ns cdc.Namespace) {
	_, copying := e.emitted.Job(copyOf(ns))
	if e.stream.newcomers[ns] && !copying {
		e.track(ns)
		e.copyAnew(ns)
	}
	delete(e.stream.newcomers, ns)
}

// noteOtherDeployment is the check after a gap, where no event can explain anything.
func (e *Engine) noteOtherDeployment(existing []*cdc.Collection) {
	doubts := e.emitted.Doubts
	if e.hasFormer(existing) {
		e.logf(Info, "The deployment is the former one again, so deletes are no longer held back")
		doubts.FormerUUIDs = nil
	} else if former := e.unshared(existing); len(former) > 0 && !e.holdsDeletes() && e.opts.OnGap == Repair {
		doubts.FormerUUIDs = slices.Sorted(maps.Keys(former))[:min(len(former), mostFormerUUIDs)]
	} else if e.onlyLeftRows(existing) && !e.holdsDeletes() {
		doubts.FormerUUIDs = []cdc.UUID{cdc.NoUUID}
	} else {
		return
	}
	e.edit(checkpoint.SetDoubts{Doubts: doubts})
}

// onlyLeftRows reports whether a listing has a name under which rows were kept,
// while no collection is left whose UUID could vouch for the deployment.
func (e *Engine) onlyLeftRows(existing []*cdc.Collection) bool {
	for _, c := range e.emitted.Collections {
		if c.Status.Present() {
			return false
		}
	}
	return slices.ContainsFunc(existing, func(c *cdc.Collection) bool { return e.emitted.Keys.Left.MayHave(c.Namespace) })
}

// isOtherDeployment judges the next page of a stream whose listing shared nothing
// with the checkpoint. Until it has its answer, no job runs.
func (e *Engine) isOtherDeployment(page *cdc.Page) bool {
	s := &e.stream
	for i := 0; len(s.unexplained) > 0 && i < len(page.Changes); i++ {
		c := &page.Changes[i]
		if s.unexplained[c.UUID] || s.unexplained[c.Displaced] {
			s.unexplained = nil
		} else if e.emitted.Collections[c.Namespace].Status == checkpoint.Confirmed || e.emitted.Collections[c.To].Status == checkpoint.Confirmed {
			return true
		}
	}
	return len(s.unexplained) > 0 && !page.Behind && !page.Position.Timestamp().Before(s.listedAt)
}

func (e *Engine) holdsDeletes() bool { return len(e.emitted.FormerUUIDs) > 0 }

// withoutHeldDeletes leaves deletes to a sweep: their keys stay remembered.
func (e *Engine) withoutHeldDeletes(changes []cdc.Change) []cdc.Change {
	if !e.holdsDeletes() && !e.emitted.Accepted {
		return changes
	}
	return slices.DeleteFunc(changes, func(c cdc.Change) bool {
		held := c.Operation == cdc.Delete && (e.holdsDeletes() || !c.Time.After(e.stream.listedAt))
		if held {
			if !e.emitted.Collections[c.Namespace].Status.Present() {
				e.track(c.Namespace)
			}
			e.sweepIsDue(c.Namespace, cdc.Gap)
		}
		return held
	})
}

// endDoubtsPassed drops the doubts that last only until the stream reaches a time.
func (e *Engine) endDoubtsPassed() {
	if keys := e.keys(); !keys.LateUntil.IsZero() && e.reached(cdc.Earlier(keys.LateUntil, e.stream.listedAt)) {
		keys.LateUntil = cdc.Time{}
		e.edit(checkpoint.SetKeys{Keys: keys})
	}
	if doubts := e.emitted.Doubts; doubts.Accepted && e.reached(e.stream.listedAt) {
		doubts.Accepted = false
		e.edit(checkpoint.SetDoubts{Doubts: doubts})
	}
}

// deletesAreMissing records that deletes are due which no remembered key may name.
func (e *Engine) deletesAreMissing() {
	e.check.outdated = e.check.status >= awaitingAcks
	if e.opts.OnGap == Repair {
		e.doubtDeletes()
	}
}

func (e *Engine) doubtDeletes() {
	if doubts := e.emitted.Doubts; doubts.MissingDeletes.IsZero() {
		doubts.MissingDeletes = e.now.UTC().Truncate(time.Second)
		e.edit(checkpoint.SetDoubts{Doubts: doubts})
	}
}

// Doubt is a way in which the destination may differ from the source, with its cure.
type Doubt struct {
	Kind ErrorKind
	Text string
}

// Doubts lists what a state says of that, for the log and for status.
func Doubts(state *checkpoint.State) (all []Doubt) {
	const accept = "stop the pipeline and run mongocdc checkpoint accept"
	if len(state.FormerUUIDs) > 0 {
		all = append(all, Doubt{OtherDeploymentError, "The deployment has none of the collections that were captured before, and no event explains that, so every delete is held back. " +
			"If url is wrong, correct it. If this is the source from now on, or its collections were restored or replaced, " + accept})
	}
	// A check of known_keys that is still to come will find them.
	if _, checks := state.Job(checkKeys); !state.MissingDeletes.IsZero() && !checks {
		all = append(all, Doubt{MissingDeletesError, "Deletes are missing since " + stamp(state.MissingDeletes) + ": they were due while remembered_keys was off or incomplete, or during a replay, so rows may have stayed behind. " +
			"To find them, set gap_repair.known_keys, or run mongocdc verify --repair. Then, or to give them up, " + accept})
	}
	if state.Keys.Status == checkpoint.Full {
		all = append(all, Doubt{RememberedKeysError, "The keys take more than remembered_keys allows, so the deletes of a gap would not all be found: raise it and restart"})
	}
	return all
}

func (e *Engine) reportDoubts() {
	doubts := Doubts(e.emitted)
	if len(doubts) > e.reports.doubted {
		e.reports.doubts = pace{}
	}
	e.reports.doubted = len(doubts)
	if len(doubts) > 0 && e.reports.doubts.allows(e.now, repeatEvery) {
		for _, doubt := range doubts {
			e.command(CountError{doubt.Kind})
			e.logf(Error, "%s", doubt.Text)
		}
	}
}
