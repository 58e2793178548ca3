package engine

import (
	"cmp"
	"slices"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// A job reads the present, and the stream may be far behind it. Where a job finds
// another collection under a name than the state has, some of its work is held
// until the stream has reached the time at which that was first seen:
//
//   - Its documents. If users is created and renamed onto users_old, only the
//     stream can tell that the exclusions of users apply to users_old.
//   - The deletes of a confirmed collection. It may be renamed away and back within
//     a gap, whose repair by changed_at would not send the deleted rows again.

// sighting is when a job, or a rename in the stream, first showed a collection, or none, under a name.
type sighting struct {
	uuid cdc.UUID
	at   cdc.Time
}

type heldJob struct {
	id    checkpoint.JobID
	until cdc.Time
}

// isUntold reports whether the stream may yet tell how a description came to differ
// from the state. It notes the sighting.
func (e *Engine) isUntold(coll *cdc.Collection) bool {
	ns, sightings := coll.Namespace, e.stream.sightings
	if coll.UUID == e.emitted.Collections[ns].UUID {
		return false
	}
	if first, found := sightings[ns]; !found || first.uuid != coll.UUID {
		sightings[ns] = sighting{uuid: coll.UUID, at: coll.SeenAt}
	}
	return !e.reached(sightings[ns].at)
}

func (e *Engine) mayHaveUntoldName(coll *cdc.Collection) bool {
	return len(e.opts.Excluding) > 0 && coll.Exists() && e.isUntold(coll)
}

// noteFirstCopies stores which collections the first copy is of. Their former names
// lie before the stream's start, so they need not wait for it.
func (e *Engine) noteFirstCopies(listed []*cdc.Collection) {
	for _, coll := range listed {
		job, _ := e.emitted.Job(copyOf(coll.Namespace))
		if job.First && job.Listed == cdc.NoUUID {
			job.Listed = cmp.Or(job.UUID, coll.UUID)
			e.edit(checkpoint.Schedule{Job: job})
		}
	}
}

// holdCopy is given a job that has just been described, and holds it if it must wait.
func (e *Engine) holdCopy(j *job) {
	coll := j.described.Collection
	job, _ := e.emitted.Job(j.id)
	first, _ := e.emitted.Job(copyOf(coll.Namespace))
	if coll.UUID == first.Listed || coll.UUID == job.UUID || !e.mayHaveUntoldName(coll) {
		return
	}
	until := e.stream.sightings[coll.Namespace].at
	e.jobs.deactivate(j)
	e.jobs.held = append(e.jobs.held, heldJob{id: j.id, until: until})
	e.logf(Info, "The copy of %s waits until the change stream has reached %s, to learn whether it was renamed from a collection with excluded fields",
		e.nameOf(job), stamp(cdc.WallTime(until)))
	if job.First {
		// The stream would wait for it in turn.
		job.First = false
		e.jobs.first--
		e.edit(checkpoint.Schedule{Job: job})
	}
}

func (e *Engine) releaseCopies() {
	all := &e.jobs
	for len(all.held) > 0 && e.reached(all.held[0].until) {
		all.held, all.queue = all.held[1:], append(all.queue, all.held[0].id)
	}
}

// holdCheck discards a step that must wait. It is read again once the stream has passed it.
func (e *Engine) holdCheck(k *keyCheck) {
	waits := func(m cdc.Missing) bool {
		confirmed := e.emitted.Collections[m.Collection.Namespace].Status == checkpoint.Confirmed
		return confirmed && e.isUntold(m.Collection) || len(m.Documents) > 0 && e.mayHaveUntoldName(m.Collection)
	}
	if slices.ContainsFunc(k.next.Missing, waits) {
		e.end(&k.task)
		*k = keyCheck{id: k.id, status: awaitingOthers, failures: k.failures, heldUntil: e.stream.clock}
	}
}
