package sim_test

import (
	"context"
	"maps"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// keySource is the model as the real keyset sees it.
type keySource struct{ p *process }

func (k keySource) Now(context.Context) (cdc.Time, error) { return k.p.w.source.latest().time, nil }

func (k keySource) List(context.Context) (all []*cdc.Collection, err error) {
	for _, name := range slices.Sorted(maps.Keys(k.p.w.source.latest().tables)) {
		if k.p.opts.Scope.Captures(namespace(name)) {
			all = append(all, k.p.w.source.describe(name))
		}
	}
	return all, nil
}

func (k keySource) Refresh(_ context.Context, ns cdc.Namespace) (*cdc.Collection, error) {
	return k.p.w.source.describe(ns.Collection), nil
}

func (k keySource) EachKey(_ context.Context, coll *cdc.Collection, take func(cdc.Document) error) error {
	return k.each(coll, coll.SeenAt, func(document) bool { return true }, take)
}

func (k keySource) WithIDs(_ context.Context, coll *cdc.Collection, keys []cdc.Document, after cdc.Time, _ bool, take func(cdc.Document) error) error {
	asked := func(d document) bool {
		return slices.ContainsFunc(keys, func(key cdc.Document) bool { return idOf(key) == d.id })
	}
	return k.each(coll, cdc.Later(after, coll.SeenAt), asked, take)
}

func (k keySource) each(coll *cdc.Collection, after cdc.Time, wanted func(document) bool, take func(cdc.Document) error) error {
	src := k.p.w.source
	t := orEmpty(src.readAt(after).tables[coll.Collection])
	if t.uuid != coll.UUID {
		return cdc.ErrReplaced
	}
	for _, d := range t.docs {
		if !wanted(d) || !src.matches(d) {
			continue
		}
		if err := take(src.bson(d, t.private)); err != nil {
			return err
		}
	}
	return nil
}

func (p *process) carryOutOnKeys(command engine.Command) {
	ctx, w := context.Background(), p.w
	orFailed := func(task engine.Task, event engine.Event, err error) engine.Event {
		if err != nil {
			return engine.Failed{Task: task, Err: err}
		}
		return event
	}
	remember := func(do func() engine.Remembered) {
		w.later(remembering, func() {
			if p.alive() {
				p.step(do())
			}
		})
	}
	switch c := command.(type) {
	case engine.Recall:
		remember(func() engine.Remembered { return p.keys.Recall(ctx, c) })
	case engine.Remember:
		remember(func() engine.Remembered { return p.keys.Remember(ctx, c) })
	case engine.Upkeep:
		p.begin(c.UpkeepTask(), listing, func() engine.Event {
			event, err := p.keys.Tend(ctx, keySource{p}, c)
			return orFailed(c.UpkeepTask(), event, err)
		})
	case engine.SweepKeys:
		step := p.keys.Sweep(keySource{p}, c)
		p.begin(c.Task, listing, func() engine.Event { return engine.KeysListed{Task: c.Task} })
		p.tasks[c.Task] = func(next engine.Next) {
			p.answer(c.Task, checking, func() engine.Event {
				checked, err := step(ctx, next)
				return orFailed(c.Task, checked, err)
			})
		}
	case engine.CheckKnownKeys:
		p.checkKnownKeys(c)
	}
}
