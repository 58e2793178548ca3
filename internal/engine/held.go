package engine

import (
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// A job reads the present, and the stream may be far behind it. If users is
// created and renamed onto users_old meanwhile, only the stream can tell that the
// exclusions of users apply to users_old. So no job sends a document of a
// collection that the state does not know until the stream has reached the time at
// which that collection was first seen.

// heldSweepRetry keeps a sweep from reading the same step without a pause.
const heldSweepRetry = time.Second

// sighting is when a job first found a collection under a name.
type sighting struct {
	uuid cdc.UUID
	at   cdc.Time
}

type heldJob struct {
	id    checkpoint.JobID
	until cdc.Time
}

// mayHaveUntoldName reports whether the stream may yet tell of a former name with
// exclusions. It notes the sighting.
func (e *Engine) mayHaveUntoldName(coll *cdc.Collection) bool {
	ns, sightings := coll.Namespace, e.stream.sightings
	if len(e.opts.Excluding) == 0 || !coll.Exists() || coll.UUID == e.emitted.Collections[ns].UUID {
		return false
	}
	if sightings[ns].uuid != coll.UUID {
		sightings[ns] = sighting{uuid: coll.UUID, at: coll.SeenAt}
	}
	return !e.reached(sightings[ns].at)
}

// noteFirstCopies stores which collections the first copy is of. Their former names
// lie before the stream's start, so they need not wait for it.
func (e *Engine) noteFirstCopies(listed []*cdc.Collection) {
	if len(e.opts.Excluding) == 0 {
		return
	}
	for _, coll := range listed {
		job, _ := e.emitted.Job(checkpoint.JobID{Namespace: coll.Namespace, Kind: checkpoint.Copy})
		if job.First && job.Listed == cdc.NoUUID {
			job.Listed = coll.UUID
			e.edit(checkpoint.Schedule{Job: job})
		}
	}
}

// holdCopy is given a job that has just been described, and holds it if it must wait.
func (e *Engine) holdCopy(j *job) {
	coll := j.described.Collection
	job, _ := e.emitted.Job(j.id)
	if coll.UUID == job.Listed || coll.UUID == job.UUID || !e.mayHaveUntoldName(coll) {
		return
	}
	e.jobs.deactivate(j)
	e.jobs.held = append(e.jobs.held, heldJob{id: j.id, until: e.stream.sightings[coll.Namespace].at})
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

// holdSweep discards a step whose documents must wait. The sweep reads it again later.
func (e *Engine) holdSweep(k *keyCheck) {
	waits := func(m cdc.Missing) bool { return len(m.Documents) > 0 && e.mayHaveUntoldName(m.Collection) }
	if slices.ContainsFunc(k.next.Missing, waits) {
		e.end(&k.task)
		*k = keyCheck{id: k.id, status: awaitingOthers, failures: k.failures, retryAt: e.now.Add(heldSweepRetry)}
	}
}
