package engine

import (
	"errors"
	"fmt"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// The limits on the requests whose copies are unfinished. Their filters are kept
// in the checkpoint, in which no entry may grow without bound.
const (
	MostRequests     = 100
	MostRequestBytes = 64 << 10
)

// mostFilterFailures in a row end the copy of a request.
const mostFilterFailures = 5

// ErrTooManyRequests marks the refusal of a request that may be taken later.
var ErrTooManyRequests = errors.New("ask again once some are done")

// requests are those that have not been answered.
type requests struct {
	// arrived wait for a connection, and taken for a checkpoint.
	arrived []Requested
	taken   []takenRequest
}

type takenRequest struct {
	request Request
	mark    uint64
}

// takeRequest makes the next request into jobs, and reports whether there was one.
func (e *Engine) takeRequest() bool {
	all := &e.requests
	if len(all.arrived) == 0 || e.link.status != open {
		return false
	}
	r := all.arrived[0]
	all.arrived = all.arrived[1:]
	namespaces := e.namespacesOf(r.Namespace)
	if err := e.refuseRequest(r, namespaces); err != nil {
		e.command(Answer{Request: r.Request, Err: err})
		return true
	}
	number := e.emitted.Requests + 1
	for _, ns := range namespaces {
		job := newCopy(ns, cdc.Backfill, false)
		job.Request, job.Query = number, r.Filter
		e.edit(checkpoint.Schedule{Job: job})
		e.jobs.add(job.JobID)
		if r.Filter == nil && e.emitted.Keys.Status != checkpoint.NoKeys {
			e.sweepIsDue(ns, cdc.Backfill)
		}
	}
	all.taken = append(all.taken, takenRequest{request: r.Request, mark: e.mark()})
	return true
}

func (e *Engine) refuseRequest(r Requested, namespaces []cdc.Namespace) error {
	if len(namespaces) == 0 || e.emitted.Collections[namespaces[0]].Status == "" || e.emitted.Collections[namespaces[0]].Status == checkpoint.Awaited && r.Namespace.Database != "" {
		return fmt.Errorf("collection %q does not exist, or is not captured", e.name(r.Namespace))
	}
	pending, size := map[int64]bool{}, len(r.Filter)
	for id := range e.jobs.failures {
		if id.Request != 0 && !pending[id.Request] {
			job, _ := e.emitted.Job(id)
			pending[id.Request], size = true, size+len(job.Query)
		}
	}
	if len(pending) >= MostRequests || size > MostRequestBytes {
		return fmt.Errorf("%d requests are pending, and at most %d may be, with %d KiB of filters in all: %w", len(pending), MostRequests, MostRequestBytes>>10, ErrTooManyRequests)
	}
	return nil
}

// dropRequest reports whether it has given up a request's copy that has just failed.
// A backfill's filter can be edited, but nothing else would free a request's place.
func (e *Engine) dropRequest(id checkpoint.JobID, err error) bool {
	all := &e.jobs
	if id.Request == 0 || !errors.Is(err, cdc.ErrFilterFails) {
		delete(all.blamed, id)
		return false
	}
	// A turn without a failure has begun the other count anew.
	if all.blamed[id] = min(all.blamed[id]+1, all.failures[id]); all.blamed[id] < mostFilterFailures {
		return false
	}
	delete(all.blamed, id)
	delete(all.failures, id)
	e.flushEdits()
	e.edit(checkpoint.Cancel{Job: id})
	e.forgetIfGone(id.Namespace)
	e.command(CountError{RequestError})
	e.logf(Error, "Gave up request %d after %d tries, so its copy is incomplete: %v. Send it again with a filter that works on every document", id.Request, mostFilterFailures, err)
	return true
}

func (e *Engine) answerStored() {
	all := &e.requests
	for len(all.taken) > 0 && all.taken[0].mark <= e.saving.stored {
		e.command(Answer{Request: all.taken[0].request})
		all.taken = all.taken[1:]
	}
}
