package engine

import (
	"fmt"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

const progressEvery = 10 * time.Second

// meter measures a job's progress since this process began it. Progress counts
// what is acked, so it is read from the acked state.
type meter struct {
	started       cdc.Time // tells the job from an earlier one with its id
	began, logged time.Time
	doneBefore    int64
	// deleted counts the deletes that a key check has emitted.
	deleted int
}

// watch begins to report on a job that has a turn, unless it is already watched.
func (e *Engine) watch(job checkpoint.Job) {
	r := &e.reports
	m := r.meters[job.JobID]
	if m != nil && m.started == job.Started && job.Kind != checkpoint.CheckKeys {
		return
	}
	if m == nil {
		r.watched = append(r.watched, job.JobID)
	}
	r.meters[job.JobID] = &meter{started: job.Started, began: e.now, logged: e.now, doneBefore: job.Done}
	if job.Kind != checkpoint.Copy {
		return
	}
	waits := ""
	if job.First && e.copiesGoFirst() {
		waits = "; changes wait until the first copy is done"
	}
	e.showProgress(job.Namespace, job.Done, job.Estimated)
	e.logf(Info, "Copying %s: %d of about %d documents done%s", e.nameOf(job), job.Done, max(job.Done, job.Estimated), waits)
}

func (r *reports) unwatch(id checkpoint.JobID) {
	delete(r.meters, id)
	r.watched = slices.DeleteFunc(r.watched, func(other checkpoint.JobID) bool { return other == id })
}

func (e *Engine) showProgress(ns cdc.Namespace, done, estimated int64) {
	e.command(ShowProgress{Namespace: ns, Done: done, Estimated: max(done, estimated)})
}

// reportEdit reports a job's end, just before the acked state takes the edit.
func (e *Engine) reportEdit(edit checkpoint.Edit) {
	if cancel, cancels := edit.(checkpoint.Cancel); cancels && cancel.Job.Request != 0 {
		e.reports.unwatch(cancel.Job)
	}
	finish, finishes := edit.(checkpoint.Finish)
	if !finishes {
		return
	}
	r := &e.reports
	job, _ := e.acked.Job(finish.Job)
	m := r.meters[job.JobID]
	if m == nil || m.started != job.Started {
		return
	}
	r.unwatch(job.JobID)
	if job.Kind != checkpoint.Copy {
		e.logf(Info, "Checked the %d %s, and emitted a delete for %d of them", job.Done, keysOf(job.JobID), m.deleted)
		return
	}
	// A filter does not count what it skips in its last stride.
	if job.Filtered() {
		job.Done = max(job.Done, job.Estimated)
	}
	job.Estimated = job.Done
	if _, tracked := e.emitted.Collections[job.Namespace]; tracked {
		e.showProgress(job.Namespace, job.Done, job.Estimated)
	}
	e.logf(Info, "Copied %s: %s", e.nameOf(job), m.describe(e.now, job, "documents"))
}

// reportProgress sets the gauges of each watched job, and now and then logs it.
func (e *Engine) reportProgress() {
	for _, id := range e.reports.watched {
		m := e.reports.meters[id]
		job, found := e.acked.Job(id)
		_, tracked := e.emitted.Collections[id.Namespace]
		if !found || job.Started != m.started {
			continue
		}
		if tracked {
			e.showProgress(id.Namespace, job.Done, job.Estimated)
		}
		if e.now.Sub(m.logged) < progressEvery {
			continue
		}
		m.logged = e.now
		if id.Kind == checkpoint.Copy {
			e.logf(Info, "Copying %s: %s", e.nameOf(job), m.describe(e.now, job, "documents"))
		} else {
			e.logf(Info, "Checking the %s: %s", keysOf(id), m.describe(e.now, job, "keys"))
		}
	}
}

func (m *meter) describe(now time.Time, job checkpoint.Job, unit string) string {
	done, total := job.Done, max(job.Done, job.Estimated)
	rate := float64(max(0, done-m.doneBefore)) / max(now.Sub(m.began).Seconds(), 0.001)
	left := "time left unknown"
	if done == total || rate > 0 {
		left = fmt.Sprintf("%v left", time.Duration(float64(total-done)/max(rate, 0.001))*time.Second)
	}
	return fmt.Sprintf("%d of about %d %s, %.0f a second, %s", done, total, unit, rate, left)
}

func (e *Engine) nameOf(job checkpoint.Job) string {
	if job.Label() != "" {
		return fmt.Sprintf("collection %q (backfill %q)", e.name(job.Namespace), job.Label())
	}
	return fmt.Sprintf("collection %q (%s)", e.name(job.Namespace), job.Reason)
}
