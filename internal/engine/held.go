package engine

import (
	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// A copy reads the present, and the stream may be far behind it. If users is
// created and renamed onto users_old meanwhile, only the stream can tell that the
// exclusions of users apply to users_old. So a copy of a collection that the state
// does not know is held until the stream has reached its description.

type heldJob struct {
	id     checkpoint.JobID
	uuid   cdc.UUID
	seenAt cdc.Time
}

// knowFirstCopies notes which collections the first copy is of. They have no
// former names that any stream of ours will tell.
func (e *Engine) knowFirstCopies(listed []*cdc.Collection) {
	if len(e.opts.Excluding) == 0 {
		return
	}
	for _, coll := range listed {
		job, _ := e.emitted.Job(checkpoint.JobID{Namespace: coll.Namespace, Kind: checkpoint.Copy})
		if job.First && job.Known == cdc.NoUUID {
			job.Known = coll.UUID
			e.edit(checkpoint.Schedule{Job: job})
		}
	}
}

// holdIfUnknown is given a job that has just been described.
func (e *Engine) holdIfUnknown(j *job) {
	coll := j.described.Collection
	job, _ := e.emitted.Job(j.id)
	known := coll.UUID == job.Known || coll.UUID == job.UUID || coll.UUID == e.emitted.Collections[j.id.Namespace].UUID
	if len(e.opts.Excluding) == 0 || !coll.Exists() || known {
		return
	}
	e.jobs.deactivate(j)
	e.jobs.held = append(e.jobs.held, heldJob{id: j.id, uuid: coll.UUID, seenAt: coll.SeenAt})
	if job.First {
		// The stream would wait for it in turn.
		job.First = false
		e.jobs.first--
		e.edit(checkpoint.Schedule{Job: job})
	}
}

func (e *Engine) releaseHeldJobs() {
	all := &e.jobs
	for len(all.held) > 0 && e.reached(all.held[0].seenAt) {
		h := all.held[0]
		all.held, all.queue = all.held[1:], append(all.queue, h.id)
		job, _ := e.emitted.Job(h.id)
		job.Known = h.uuid
		e.edit(checkpoint.Schedule{Job: job})
	}
}
