package engine

import (
	"slices"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// What the state knows of a collection changes here, when a listing or a change
// shows that it has come, gone, been replaced, or has keys of another form.

// meetListed notes the collections of a new connection, and those that it lacks.
func (e *Engine) meetListed(o Opened) {
	e.stream.unexplained, e.stream.former = e.unshared(o.Collections), e.hasFormer(o.Collections)
	for _, coll := range o.Collections {
		e.noteAlias(coll.Namespace, coll.UUID, coll.SeenAt)
		e.meet(coll)
	}
	for _, ns := range e.emitted.Namespaces() {
		if status := e.emitted.Collections[ns].Status; e.stream.met[ns] == nil && status.Present() {
			e.meet(&cdc.Collection{Namespace: ns, SeenAt: o.SeenAt})
		}
	}
}

func (e *Engine) meetChange(c *cdc.Change) {
	e.noteAlias(c.Namespace, c.UUID, c.Time)
	if c.Operation == cdc.Create {
		delete(e.stream.newcomers, c.Namespace)
	}
	e.copyNewcomer(c.Namespace)
	switch stored := e.emitted.Collections[c.Namespace]; {
	case stored.Status == checkpoint.Confirmed && c.UUID != cdc.NoUUID && c.UUID != stored.UUID:
		e.replace(c.Namespace)
	case !stored.Status.Present():
		e.track(c.Namespace)
	}
	e.meet(c.Collection)
}

// meet notes a description. It may be newer than the position.
func (e *Engine) meet(coll *cdc.Collection) {
	ns, s := coll.Namespace, &e.stream
	if s.met[ns] == coll {
		return
	}
	// One that a later one has overtaken may be of a collection that a copy did not find.
	if last := s.met[ns]; last == nil || !coll.SeenAt.Before(last.SeenAt) {
		s.met[ns], s.waiting, s.clock = coll, append(s.waiting, coll), cdc.Later(s.clock, coll.SeenAt)
	}
	c, tracked := e.emitted.Collections[ns]
	if !coll.Exists() || !tracked || slices.Equal(c.Key, coll.KeyFields()) {
		return
	}
	e.edit(checkpoint.SetForm{Namespace: ns, Key: coll.KeyFields(), Filter: c.Filter})
	if c.Key != nil && c.Status != checkpoint.Awaited {
		e.logf(Warn, "The document keys of collection %q now have the fields %q, and had %q", e.name(ns), coll.KeyFields(), c.Key)
		e.sweepIsDue(ns, cdc.Rekeyed)
	}
}

// noteFormerKey has a collection swept if a change's key has other fields than its
// description gives. Before 6.0 nothing else shows a new shard key that came between
// the change and the first description.
func (e *Engine) noteFormerKey(c *cdc.Change) {
	if c.Document == nil || c.Time.After(c.Collection.SeenAt) || !c.Collection.Exists() {
		return
	}
	s := &e.stream
	s.key = c.Collection.AppendKey(s.key[:0], c.Document)
	if string(s.key) != string(c.Key) && !slices.Equal(cdc.FieldNames(s.key), cdc.FieldNames(c.Key)) {
		e.sweepIsDue(c.Namespace, cdc.Rekeyed)
	}
}

// confirm compares the state with the descriptions that the position has passed.
// No event is then left to explain a difference.
func (e *Engine) confirm() {
	s := &e.stream
	for len(s.waiting) > 0 && len(s.unexplained) == 0 && e.reached(s.waiting[0].SeenAt) {
		coll := s.waiting[0]
		s.waiting[0] = nil
		s.waiting = s.waiting[1:]
		ns := coll.Namespace
		e.copyNewcomer(ns)
		c := e.emitted.Collections[ns]
		// A copy confirms its collection itself, when it has finished.
		_, copying := e.emitted.Job(copyOf(ns))
		present := c.Status.Present()
		switch {
		case s.met[ns] != coll || copying || c.UUID.Is(coll.UUID):
		case !coll.Exists() && present:
			e.leave(ns)
			e.forgetIfGone(ns)
		case !coll.Exists():
		case c.Status == checkpoint.Confirmed:
			e.replace(ns)
		default:
			if !present {
				e.track(ns)
			}
			e.edit(checkpoint.SetForm{Namespace: ns, Key: coll.KeyFields(), Filter: e.opts.Filters.Of(ns.Collection)})
			e.edit(checkpoint.Track{Namespace: ns, Status: checkpoint.Confirmed, UUID: coll.UUID})
		}
	}
}

// track notes that a name is in use. Rows that an earlier collection has left
// under it are then due to be swept.
func (e *Engine) track(ns cdc.Namespace) {
	c, tracked := e.emitted.Collections[ns]
	if c.Status != checkpoint.Unconfirmed {
		e.runAhead(ns)
	}
	e.edit(checkpoint.Track{Namespace: ns, Status: checkpoint.Unconfirmed})
	if filter := e.opts.Filters.Of(ns.Collection); !tracked && filter != "" {
		e.edit(checkpoint.SetForm{Namespace: ns, Key: c.Key, Filter: filter})
	}
	if e.emitted.Keys.Left.MayHave(ns) {
		e.sweepIsDue(ns, cdc.Replaced)
	}
}

// replace has the destination follow the collection that now has a name, whose
// documents have not come through the stream.
func (e *Engine) replace(ns cdc.Namespace) {
	status := e.emitted.Collections[ns].Status
	e.outdate(ns)
	e.track(ns)
	if status.Present() {
		e.sweepIsDue(ns, cdc.Replaced)
	}
	if !e.opts.Snapshot {
		e.relistIsDue()
		return
	}
	e.copyAnew(ns)
}

func (e *Engine) copyAnew(ns cdc.Namespace) {
	job := e.restartedCopy(ns)
	e.edit(checkpoint.Schedule{Job: job})
	e.jobs.add(job.JobID)
}

// leave notes that no collection has a name any more.
func (e *Engine) leave(ns cdc.Namespace) {
	if e.opts.ControlEvents {
		// A sink may clear its rows.
		e.runAhead(ns)
	}
	e.outdate(ns)
	delete(e.stream.sightings, ns)
	e.edit(checkpoint.Track{Namespace: ns, Status: checkpoint.Awaited})
	c := e.emitted.Collections[ns]
	e.edit(checkpoint.SetForm{Namespace: ns, Filter: e.opts.Filters.Of(ns.Collection)})
	if e.opts.OnDrop == DeleteRows {
		e.sweepIsDue(ns, cdc.Dropped)
		return
	}
	e.rowsStay(ns)
	if c.Sweep.Due() {
		e.edit(checkpoint.SetSweep{Namespace: ns})
	}
}

// forgetIfGone forgets a collection that has gone, once no work on it is left. A
// name of the one named database stays, so that it does not count as newly added.
func (e *Engine) forgetIfGone(ns cdc.Namespace) {
	c := e.emitted.Collections[ns]
	if _, checks := e.emitted.Job(checkKeys); c.Status == checkpoint.Vanished && !checks && len(c.Jobs) == 0 {
		c.Status = checkpoint.Awaited
		e.edit(checkpoint.Track{Namespace: ns, Status: c.Status})
	}
	named := ns.Database == e.opts.Scope.Database && e.opts.Scope.Lists(ns)
	if c.Status == checkpoint.Awaited && len(c.Jobs) == 0 && !c.Sweep.Due() && !c.Ahead && !named {
		e.edit(checkpoint.Forget{Namespace: ns})
		delete(e.stream.met, ns)
	}
}

// outdate drops the descriptions of a name that now stands for another collection.
func (e *Engine) outdate(ns cdc.Namespace) {
	delete(e.stream.met, ns)
	delete(e.stream.newcomers, ns)
	if e.memory.status == listingSource {
		e.memory.outdated[ns] = true
	}
	for _, j := range e.jobs.active {
		if j.id.Namespace == ns {
			e.end(&j.task)
			j.described = nil
		}
	}
}
