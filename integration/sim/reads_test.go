package sim_test

import (
	"errors"
	"maps"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// The models of the workers behind Describe, Scan and CheckKnownKeys.

func (p *process) describe(c engine.Describe) {
	p.begin(c.Task, describing, func() engine.Event {
		src := p.w.source
		d := engine.Described{Task: c.Task, Collection: src.describe(c.Namespace.Collection), AverageBytes: 30}
		t := src.latest().tables[c.Namespace.Collection]
		if t == nil {
			return d
		}
		d.Count = int64(len(t.docs))
		if t.uuid != c.Planned {
			d.Ranges = []cdc.Range{{}}
			for i := 1; i < c.Ranges; i++ {
				cut := bound(i * p.w.setup.ids / c.Ranges)
				d.Ranges[i-1].To = cut
				d.Ranges = append(d.Ranges, cdc.Range{From: cut})
			}
		}
		return d
	})
}

func (p *process) scan(c engine.Scan) {
	src, name := p.w.source, c.Collection.Collection
	if c.Filter != nil && p.w.setup.backfillFails {
		p.begin(c.Task, scanning, func() engine.Event { return engine.Failed{Task: c.Task, Err: errors.New("the filter fails")} })
		return
	}
	rest, after := c.Range, c.After
	var last *document // tells twins apart within one cursor
	read := func() engine.Event {
		v := src.readAt(after)
		after = v.time
		t := orEmpty(v.tables[name])
		switch {
		case last != nil && (t.uuid != c.Collection.UUID || p.w.fault("lost cursor", 30)):
			return engine.Failed{Task: c.Task, Err: cdc.ErrCursorLost}
		case t.uuid != c.Collection.UUID:
			return engine.Failed{Task: c.Task, Err: cdc.ErrReplaced}
		}
		page, passed := engine.ScanPage{Task: c.Task, Rest: cdc.Range{Finished: true}, SeenAt: src.latest().time}, 0
		for _, d := range t.docs {
			if !covers(rest, d.id) || last != nil && d.compare(*last) <= 0 {
				continue
			}
			if passed == p.w.setup.pageSize {
				rest = rest.After(bound(last.id), c.Collection)
				page.Rest = rest
				break
			}
			passed, last = passed+1, &d
			if !src.matches(d) || c.Filter != nil && d.id%2 == 1 || c.ChangedAt != "" && d.changedAt < c.Since.Unix() {
				page.Skipped++
			} else {
				page.Documents = append(page.Documents, src.bson(d, t.private))
			}
		}
		return page
	}
	p.begin(c.Task, scanning, read)
	p.tasks[c.Task] = func(engine.Next) { p.answer(c.Task, scanning, read) }
}

func orEmpty(t *table) *table {
	if t == nil {
		return &table{}
	}
	return t
}

func (p *process) checkKnownKeys(c engine.CheckKnownKeys) {
	src := p.w.source
	var keys []cdc.Missing // one key each
	total := 0
	p.begin(c.Task, listing, func() engine.Event {
		listed := engine.KeysListed{Task: c.Task, SeenAt: src.latest().time}
		for _, name := range slices.Sorted(maps.Keys(p.w.sink.rows)) {
			coll, rows := src.describe(name), p.w.sink.rows[name]
			for _, key := range slices.Sorted(maps.Keys(rows)) {
				keys = append(keys, cdc.Missing{Collection: coll, Keys: []cdc.Document{parse(key)}})
				listed.Absent = listed.Absent || !coll.Exists()
			}
		}
		total = len(keys)
		listed.Total = int64(total)
		return listed
	})
	p.tasks[c.Task] = func(next engine.Next) {
		p.answer(c.Task, checking, func() engine.Event {
			checked := engine.KeysChecked{Task: c.Task, SeenAt: src.latest().time}
			for _, key := range keys[:min(len(keys), p.w.setup.pageSize)] {
				name := key.Collection.Collection
				t := orEmpty(src.readAt(cdc.Later(next.After, key.Collection.SeenAt)).tables[name])
				if t.uuid != key.Collection.UUID {
					return engine.Failed{Task: c.Task, Err: cdc.ErrReplaced}
				}
				if !slices.ContainsFunc(t.docs, func(d document) bool { return src.matches(d) && slices.Equal(src.key(d, t.sharded), key.Keys[0]) }) {
					checked.Missing = append(checked.Missing, key)
				}
				keys = keys[1:]
			}
			checked.Done = int64(total - len(keys))
			return checked
		})
	}
}
