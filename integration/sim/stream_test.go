package sim_test

import (
	"maps"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// stream is the model of the worker behind an Open.
type stream struct {
	p    *process
	task engine.Task
	// next is the index of the next entry to read, and position lies before it.
	next     int
	position cdc.Position
	// backlog is set while slices are read.
	backlog *backlog
	// ahead holds pages that were read, and looked up, before they were asked for.
	ahead     []cdc.Page
	described map[string]*cdc.Collection
	// polls tells a poll's timer from those of earlier ones.
	polls   int
	polling bool
}

func (p *process) open(c engine.Open) {
	src := p.w.source
	s := &stream{p: p, task: c.Task, position: c.After, described: map[string]*cdc.Collection{}}
	p.begin(c.Task, opening, func() engine.Event {
		if s.position == cdc.NoPosition {
			s.position = src.current()
		}
		s.next = src.following(s.position)
		if src.wasUndone(s.position) || src.lacks(c.LastChange) {
			return engine.Failed{Task: c.Task, Err: &cdc.LostError{Position: s.position, OtherHistory: "it was restored"}}
		}
		// mongos may say so only with the first page.
		if s.next < src.oldest && !p.w.fault("late loss", 3) {
			return engine.Failed{Task: c.Task, Err: &cdc.LostError{Position: s.position}}
		}
		if c.After == cdc.NoPosition {
			p.w.checks.beganAt(s.next)
		}
		opened := engine.Opened{Task: c.Task, Position: s.position, SeenAt: src.latest().time}
		for _, name := range slices.Sorted(maps.Keys(src.latest().tables)) {
			if p.opts.Scope.Captures(namespace(name)) {
				opened.Collections = append(opened.Collections, s.describe(name))
			}
		}
		p.stream, p.tasks[c.Task] = s, func(engine.Next) { s.poll() }
		return opened
	})
}

func (s *stream) describe(name string) *cdc.Collection {
	if s.described[name] == nil {
		s.described[name] = s.p.w.source.describe(name)
	}
	return s.described[name]
}

// poll answers at once if there is anything to read, and otherwise after a second.
func (s *stream) poll() {
	s.polls++
	s.polling = true
	if poll := s.polls; len(s.ahead) == 0 && s.next == len(s.p.w.source.history) {
		s.p.w.after(time.Second, func() {
			if s.polls == poll {
				s.answer()
			}
		})
		return
	}
	s.answer()
}

func (s *stream) answer() {
	if !s.polling {
		return
	}
	s.polling = false
	s.p.answer(s.task, polling, func() engine.Event {
		for range 1 + s.p.w.pick(3) {
			if len(s.ahead) == 0 || len(s.ahead) < 4 && s.next < len(s.p.w.source.history) {
				s.ahead = append(s.ahead, s.read())
			}
		}
		page := s.ahead[0]
		s.ahead = s.ahead[1:]
		if page.Err != nil {
			return engine.Failed{Task: s.task, Err: page.Err}
		}
		return engine.StreamPage{Task: s.task, Page: page}
	})
}

func (s *stream) read() cdc.Page {
	src := s.p.w.source
	if s.next < src.oldest {
		return cdc.Page{Err: &cdc.LostError{Position: s.position}}
	}
	r := s.nextReply()
	var page cdc.Page
	for ; s.next < r.end; s.next++ {
		isEvent := src.history[s.next].event.table != nil
		s.p.w.require(!isEvent || len(r.events) > 0 && r.events[0] == s.next, "the slices lose or repeat an event at entry %d", s.next)
		if s.position = src.token(s.next); isEvent {
			page.Changes, r.events = append(page.Changes, s.resolve(&src.history[s.next])...), r.events[1:]
		}
	}
	s.p.w.require(len(r.events) == 0, "the slices repeat the entries %v", r.events)
	page.Position, page.Behind = s.position, r.behind
	return page
}

// resolve turns an entry into changes, as update_lookup does.
func (s *stream) resolve(v *version) []cdc.Change {
	src, e := s.p.w.source, v.event
	c := cdc.Change{Operation: e.operation, Time: v.time, Token: []byte(s.position), Namespace: namespace(e.name), UUID: e.table.uuid}
	if !e.operation.OnDocument() {
		if e.to != "" {
			c.To = namespace(e.to)
		}
		if s.p.w.setup.expandedEvents {
			c.Displaced = e.displaced
		}
		delete(s.described, e.name)
		delete(s.described, e.to)
		if e.operation == cdc.Create || e.operation == cdc.Rekey {
			if !s.p.w.setup.expandedEvents || !s.p.opts.Scope.Captures(c.Namespace) {
				return nil
			}
			c.Collection = s.describe(e.name)
		}
		return []cdc.Change{c}
	}
	if !s.p.opts.Scope.Captures(c.Namespace) {
		return nil
	}
	c.Collection, c.Key = s.describe(e.name), src.key(document{id: e.doc.id, zone: e.zone}, e.table.sharded)
	switch e.operation {
	case cdc.Insert, cdc.Replace:
		c.Document = src.bson(e.doc, e.table.private)
		if !src.matches(e.doc) {
			c.Operation, c.Document = cdc.Delete, nil
		}
	case cdc.Update:
		return s.lookUp(c, v)
	default:
	}
	return []cdc.Change{c}
}

// lookUp gives an update its document. One that changed the shard key becomes a
// delete of the old key, and then each document with its _id under its own key.
func (s *stream) lookUp(c cdc.Change, v *version) []cdc.Change {
	src, e := s.p.w.source, v.event
	moved := e.zone != e.doc.zone
	var parts []cdc.Change
	t := src.successor(src.readAt(v.time), e.table.uuid)
	for _, d := range t.docs {
		if d.id == e.doc.id && (moved || d.zone == e.zone) && src.matches(d) {
			part := c
			part.Document = src.bson(d, t.private)
			if moved {
				part.Key = c.Collection.AppendKey(nil, part.Document)
				part.Derived = !slices.Equal(part.Key, c.Key)
			}
			parts = append(parts, part)
		}
	}
	switch {
	case (moved || s.p.w.setup.filtered) && !slices.ContainsFunc(parts, func(part cdc.Change) bool { return !part.Derived }):
		c.Operation = cdc.Delete
		parts = slices.Insert(parts, 0, c)
	case len(parts) == 0:
		c.Missing = true
		parts = append(parts, c)
	}
	for i := range len(parts) - 1 {
		parts[i].Unfinished = true
	}
	return parts
}

// successor returns the collection that has the documents of the one with this UUID.
func (s *source) successor(v *version, uuid cdc.UUID) *table {
	for _, h := range s.history {
		if h.event.operation == cdc.Rekey && h.event.table.uuid == uuid && !h.time.After(v.time) {
			uuid = h.tables[h.event.name].uuid
		}
	}
	for _, t := range v.tables {
		if t.uuid == uuid {
			return t
		}
	}
	return &table{}
}
