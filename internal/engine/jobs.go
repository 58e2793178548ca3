package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

var copyRetry = backOff{first: 100 * time.Millisecond, longest: time.Minute}

// jobs says which copies run next. Each unfinished one is in exactly one of the
// four lists while the link is open.
type jobs struct {
	queue []checkpoint.JobID
	// active take part in each turn until they finish or fail.
	active []*job
	// failed wait to be tried again. A fault may last, as when a backfill's filter
	// fails on one document, and must hold up neither the stream nor other jobs.
	failed []failedJob
	// held wait for the stream to tell the former names of their collections.
	held []heldJob

	// failures has an entry for each listed job: its failures in a row.
	failures map[checkpoint.JobID]int
	// blamed counts those of a request's failures in a row that were its filter's fault.
	blamed map[checkpoint.JobID]int
	// first counts the copies of a fresh start, and firstFailures their failures
	// since any copy last got a page.
	first, firstFailures int
}

// job is an active copy. It is described anew before each turn.
type job struct {
	id checkpoint.JobID
	// task is the Describe that is under way, if any.
	task        Task
	described   *Described
	describedAt time.Time
	// met is the first description of the present collection. No read is older:
	// a lagging member could otherwise serve another collection of that name, or
	// a version older than one that the last process sent.
	met *cdc.Collection
	// err is why one of its cursors failed in this turn.
	err error
}

type failedJob struct {
	id      checkpoint.JobID
	retryAt time.Time
}

// copyOf names a collection's own copy. A backfill's has its id as well.
func copyOf(ns cdc.Namespace) checkpoint.JobID {
	return checkpoint.JobID{Namespace: ns, Kind: checkpoint.Copy}
}

func newCopy(ns cdc.Namespace, reason cdc.Reason, first bool) checkpoint.Job {
	return checkpoint.Job{JobID: copyOf(ns), Reason: reason, First: first}
}

// restartedCopy returns an initial copy to take the place of any that is unfinished.
func (e *Engine) restartedCopy(ns cdc.Namespace) checkpoint.Job {
	unfinished, _ := e.emitted.Job(copyOf(ns))
	job := newCopy(ns, cdc.Initial, unfinished.First)
	job.Listed = unfinished.Listed
	return job
}

func newJobs() jobs {
	return jobs{failures: map[checkpoint.JobID]int{}, blamed: map[checkpoint.JobID]int{}}
}

func (all *jobs) add(id checkpoint.JobID) {
	if _, listed := all.failures[id]; !listed {
		all.failures[id], all.queue = 0, append(all.queue, id)
	}
}

func (all *jobs) describing(task Task) *job {
	for _, j := range all.active {
		if j.task == task {
			return j
		}
	}
	return nil
}

func (all *jobs) deactivate(j *job) {
	all.active = slices.DeleteFunc(all.active, func(other *job) bool { return other == j })
}

// queueJobs lists the stored jobs for a new connection. A backfill, which may be
// long, goes after the copies that the promise needs, and one that has failed last.
func (e *Engine) queueJobs() {
	stored, failures := e.emitted.AllJobs(), e.jobs.failures
	rank := func(yes bool) int { return map[bool]int{true: 1}[yes] }
	slices.SortStableFunc(stored, func(a, b checkpoint.Job) int {
		return cmp.Or(failures[a.JobID]-failures[b.JobID], rank(a.Reason == cdc.Backfill)-rank(b.Reason == cdc.Backfill), rank(b.Planned())-rank(a.Planned()))
	})
	e.jobs = newJobs()
	e.queueChecks()
	for _, job := range stored {
		if job.Kind != checkpoint.Copy {
			continue
		}
		e.jobs.add(job.JobID)
		e.jobs.failures[job.JobID] = failures[job.JobID]
		e.jobs.first += rank(job.First)
	}
}

// copiesGoFirst reports whether changes must still wait for the first copy.
func (e *Engine) copiesGoFirst() bool {
	return e.opts.SnapshotOrder == BeforeStream && e.jobs.first > 0 && len(e.stream.unexplained) == 0
}

// describeJobs fills the places of the next turn. Cutting a large collection
// takes long, so changes flow meanwhile.
func (e *Engine) describeJobs() {
	e.releaseCopies()
	all := &e.jobs
	all.failed = slices.DeleteFunc(all.failed, func(f failedJob) bool {
		if e.due(f.retryAt) {
			all.queue = append(all.queue, f.id)
			return true
		}
		return false
	})
	for len(all.queue) > 0 && len(all.active) < e.opts.Budget.copies() {
		all.active, all.queue = append(all.active, &job{id: all.queue[0]}), all.queue[1:]
	}
	for _, j := range all.active {
		if j.task == noTask && j.described == nil {
			stored, _ := e.emitted.Job(j.id)
			j.task, j.describedAt = e.newTask(), e.now
			e.command(Describe{Task: j.task, Namespace: j.id.Namespace, Planned: stored.UUID, Ranges: e.opts.Budget.Ranges, Sample: j.met == nil && stored.Done == 0})
		}
	}
}

func (e *Engine) onDescribed(d Described) {
	if j := e.jobs.describing(d.Task); j != nil {
		e.end(&j.task)
		j.described, j.describedAt = &d, e.now
		if j.met == nil || j.met.UUID != d.Collection.UUID {
			j.met = d.Collection
		}
		e.stream.clock = cdc.Later(e.stream.clock, d.Collection.SeenAt)
		e.holdCopy(j)
	}
}

// plan begins a copy, or begins it again if its collection is no longer the same.
func (e *Engine) plan(j *job, started cdc.Time) checkpoint.Job {
	d := j.described
	e.noteAlias(j.id.Namespace, d.Collection.UUID, d.Collection.SeenAt)
	job, _ := e.emitted.Job(j.id)
	if e.disagrees(job, d.Collection) {
		e.track(j.id.Namespace)
	}
	if job.Planned() && job.UUID != d.Collection.UUID && job.UUID != cdc.NoUUID && d.Collection.Exists() {
		// Resharding gives no drop or rename that would say so.
		e.sweepIsDue(j.id.Namespace, cdc.Replaced)
	}
	e.meet(d.Collection)
	if job.Planned() && job.UUID == d.Collection.UUID {
		return job
	}
	job.Plan = checkpoint.Plan{Started: started, UUID: d.Collection.UUID, Ranges: d.Ranges, Estimated: d.Count}
	if !d.Collection.Exists() {
		// It may exist by the time of the read.
		job.Ranges = []cdc.Range{{}}
	}
	sameCollection := e.emitted.Collections[j.id.Namespace].UUID.Is(job.UUID)
	if !sameCollection || e.opts.ChangedAt.Of(j.id.Namespace.Collection) == "" {
		job.Since = 0
	}
	e.flushEdits()
	e.edit(checkpoint.Schedule{Job: job})
	e.announce(copyEvent("snapshot_start", job))
	return job
}

// disagrees reports whether a copy finds something else under its name than the state
// has. A gap may keep the stream from ever showing that.
func (e *Engine) disagrees(job checkpoint.Job, found *cdc.Collection) bool {
	switch e.emitted.Collections[job.Namespace].Status {
	case checkpoint.Confirmed:
		// It is not copied, so no repair may skip any of it if it returns.
		return !found.Exists()
	case checkpoint.Unconfirmed:
		return found.Exists() && job.Reason != cdc.Backfill && job.UUID != found.UUID
	default:
		return found.Exists()
	}
}

func (e *Engine) finishCopy(j *job, job checkpoint.Job) {
	e.jobs.deactivate(j)
	delete(e.jobs.failures, j.id)
	delete(e.jobs.blamed, j.id)
	if job.First {
		e.jobs.first--
	}
	ns := j.id.Namespace
	others := false
	for id := range e.jobs.failures {
		if others = job.Backfill != "" && id.Backfill == job.Backfill; others || job.Backfill == "" {
			break
		}
	}
	e.flushEdits()
	e.edit(checkpoint.Finish{Job: j.id, Last: job.Backfill != "" && !others})
	if job.UUID != cdc.NoUUID && job.Reason != cdc.Backfill {
		e.edit(checkpoint.Track{Namespace: ns, Status: checkpoint.Confirmed, UUID: job.UUID})
	}
	if keys := e.keys(); keys.Status != checkpoint.NoKeys {
		keys.CopiedBy = e.stream.clock
		e.edit(checkpoint.SetKeys{Keys: keys})
	}
	e.forgetIfGone(ns)
	e.announce(copyEvent("snapshot_end", job))
}

func (e *Engine) copyFailed(j *job, err error) {
	all := &e.jobs
	e.end(&j.task)
	all.deactivate(j)
	all.failures[j.id]++
	if e.dropRequest(j.id, err) {
		return
	}
	if job, _ := e.emitted.Job(j.id); job.First && e.copiesGoFirst() {
		// Where all have failed nothing flows, and the input must show as not ready.
		all.firstFailures++
		if all.firstFailures >= min(all.first, e.opts.Budget.copies()) {
			e.disconnect(ReadError, err)
			return
		}
	}
	wait := copyRetry.after(all.failures[j.id])
	all.failed = append(all.failed, failedJob{id: j.id, retryAt: e.now.Add(wait)})
	meanwhile := "Changes flow"
	if e.copiesGoFirst() {
		meanwhile = "The other copies run"
	}
	e.command(CountError{CopyError})
	e.logf(Error, "%v. %s meanwhile; the copy goes on in %v", err, meanwhile, wait)
}

func copyEvent(operation string, job checkpoint.Job) *cdc.Control {
	copying := &cdc.Copying{Reason: job.Reason, Backfill: job.Label(), Complete: !job.Filtered(), StartedAt: cdc.OperationTime(job.Started)}
	return &cdc.Control{Operation: operation, Database: job.Namespace.Database, Collection: job.Namespace.Collection, Copying: copying, Time: job.Started}
}
