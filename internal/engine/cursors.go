package engine

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// cursor reads one range of one copy, for one turn.
type cursor struct {
	job    *job
	index  int
	task   Task
	origin *cdc.Origin
	// page has arrived and is not yet accepted.
	page ScanPage
	// advanced says that the range has shrunk in this turn. Until then the turn
	// does not end, so that a slow read is not begun again for ever.
	advanced bool
}

func (t *turn) cursor(task Task) *cursor {
	for _, c := range t.cursors {
		if c.task == task {
			return c
		}
	}
	return nil
}

// openCursors reads those of a job's ranges whose pages fit in the bytes that are
// left, and returns what is left then. A page has one document at least, so large
// documents leave room for fewer cursors.
func (e *Engine) openCursors(j *job, job checkpoint.Job, pageBytes, left int) int {
	d, budget := j.described, e.opts.Budget
	after := cdc.Later(e.turn.after, job.Started)
	origin := &cdc.Origin{Collection: d.Collection, Reason: job.Reason, Backfill: job.Label(), Started: job.Started, After: after}
	scan := Scan{Collection: d.Collection, After: cdc.Later(after, j.met.SeenAt), PageBytes: pageBytes, AverageBytes: d.AverageBytes}
	if b := e.backfillOf(job.JobID); b != nil {
		scan.Filter = b.Filter
	} else if job.Query != nil {
		scan.Filter = job.Query
	} else if job.Since != 0 {
		scan.ChangedAt, scan.Since = e.opts.ChangedAt.Of(job.Namespace.Collection), time.Unix(job.Since, 0).Add(-e.opts.Margin)
	}
	for i, r := range job.Ranges {
		if r.Finished {
			continue
		}
		left -= max(scan.PageBytes, scan.AverageBytes)
		if open := len(e.turn.cursors); open > 0 && (left < 0 || open == budget.Cursors) {
			break
		}
		scan.Task, scan.Range = e.newTask(), r
		e.turn.cursors = append(e.turn.cursors, &cursor{job: j, index: i, task: scan.Task, origin: origin})
		e.command(scan)
	}
	return left
}

func (e *Engine) onScanPage(page ScanPage) {
	if c := e.turn.cursor(page.Task); c != nil {
		c.page, e.turn.arrived = page, append(e.turn.arrived, c)
	}
}

func (e *Engine) acceptScanPage() {
	t := &e.turn
	c, page := t.arrived[0], t.arrived[0].page
	c.page, t.arrived, t.askedAt = ScanPage{}, t.arrived[1:], e.now

	job, _ := e.emitted.Job(c.job.id)
	before := job.Ranges[c.index]
	e.accept(emission{
		content: cdc.Content{Reads: page.Documents, Origin: c.origin},
		partial: checkpoint.Progress{Job: job.JobID, Range: c.index, Rest: before.After(nil, c.origin.Collection), Done: job.Done},
		edits:   []checkpoint.Edit{checkpoint.Progress{Job: job.JobID, Range: c.index, Rest: page.Rest, Done: job.Done + int64(len(page.Documents)) + page.Skipped}},
	})
	e.link.failures, e.jobs.firstFailures, e.stream.clock = 0, 0, cdc.Later(e.stream.clock, page.SeenAt)
	if !job.First {
		e.memory.stale += int64(len(page.Documents))
	}

	c.advanced = c.advanced || !page.Rest.StartsWith(before)
	if page.Rest.Finished || c.advanced && e.now.After(t.until) {
		e.closeCursor(c)
	} else {
		e.command(Next{Task: c.task})
	}
}

// onScanFailed ends one cursor's turn. It is no fault if the next turn can simply
// go on from its last key, or begin with the collection that now has the name.
func (e *Engine) onScanFailed(c *cursor, err error) {
	passing := errors.Is(err, cdc.ErrReplaced) || c.advanced && errors.Is(err, cdc.ErrCursorLost)
	if !passing {
		c.job.err = cmp.Or(c.job.err, err)
	}
	e.closeCursor(c)
}

func (e *Engine) closeCursor(c *cursor) {
	e.end(&c.task)
	e.turn.cursors = slices.DeleteFunc(e.turn.cursors, func(other *cursor) bool { return other == c })
}
