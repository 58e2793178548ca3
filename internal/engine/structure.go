package engine

import (
	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// restructure handles a drop or a rename. Neither emits deletes.
func (e *Engine) restructure(c *cdc.Change) {
	if c.Operation == cdc.Create || c.Operation == cdc.Rekey {
		return
	}
	edits := append([]checkpoint.Edit{checkpoint.Advance{Position: c.Position()}}, e.aliasesAfter(c)...)
	left, arrived := e.opts.Scope.Captures(c.Namespace), e.opts.Scope.Captures(c.To)
	if !left && !arrived && c.Operation != cdc.DropDatabase {
		e.accept(emission{edits: edits})
		return
	}
	control := &cdc.Control{Operation: string(c.Operation), Database: e.opts.Scope.Database, Time: c.Time, Identity: string(c.Token)}
	if arrived {
		control.Collection = c.To.Collection
		edits = append(edits, checkpoint.Track{Namespace: c.To, Status: checkpoint.Unconfirmed})
		e.outdate(c.To)
	}
	if left {
		control.Collection = c.Namespace.Collection
		edits = append(edits, e.gone(c.Namespace, len(e.emitted.Collections[c.Namespace].Jobs)))
		e.outdate(c.Namespace)
	}

	from, to := c.Namespace.Collection, c.To.Collection
	switch {
	case c.Operation == cdc.DropDatabase:
		control.Operation = "drop_database"
		e.logf(Warn, "Database %q was dropped; no deletes are emitted for it, and capture goes on", c.Namespace.Database)
	case c.Operation == cdc.Drop:
		e.logf(Warn, "Collection %q was dropped; no deletes are emitted for it, and it is captured again once it is created", from)
	case arrived && !e.opts.Snapshot:
		e.logf(Warn, "Collection %q was renamed to %q; its documents are not emitted under that name, because stream_snapshot is false", from, to)
	default:
		e.logf(Warn, "Collection %q was renamed to %q; no deletes are emitted for that", from, to)
	}
	if c.Operation == cdc.Rename {
		control.Renamed = &cdc.Renamed{From: cdc.Name(c.Namespace), To: cdc.Name(c.To)}
	}
	if arrived && e.opts.Snapshot {
		job := newCopy(c.To, cdc.Initial, false)
		edits = append(edits, checkpoint.Schedule{Job: job})
		e.jobs.add(job.JobID)
	}
	e.announce(control, edits...)
}

// gone returns the edit for a name that no collection has any more. Only one
// that is listed, or that has jobs to finish, stays in the state.
func (e *Engine) gone(ns cdc.Namespace, jobs int) checkpoint.Edit {
	if e.opts.Scope.Lists(ns) || jobs > 0 {
		return checkpoint.Track{Namespace: ns, Status: checkpoint.Awaited}
	}
	return checkpoint.Forget{Namespace: ns}
}

// outdate drops the descriptions of a name that now stands for another collection.
func (e *Engine) outdate(ns cdc.Namespace) {
	delete(e.stream.unconfirmed, ns)
	for _, j := range e.jobs.active {
		if j.id.Namespace == ns {
			e.end(&j.task)
			j.described = nil
		}
	}
}
