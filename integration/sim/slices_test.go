package sim_test

import (
	"slices"
	"sort"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/slicing"
)

// reply is what a cursor has read: the entries of history that are events, up to end.
type reply struct {
	src    *source
	events []int
	end    int
	behind bool
}

func (r reply) Len() int              { return len(r.events) }
func (r reply) At(i int) cdc.Position { return r.src.token(r.events[i]) }

func (r reply) toSlicing() slicing.Reply[reply] {
	return slicing.Reply[reply]{Events: r, Bytes: len(r.events), Behind: r.behind, Now: r.src.latest().time}
}

// poll reads at most so many events, from an entry on.
func (s *source) poll(from, most int) reply {
	r := reply{src: s, end: from}
	if s.w.fault("split event", 30) {
		// The reply ends among the fragments of an event, which is not yet whole.
		most = s.w.pick(most)
	}
	for ; r.end < len(s.history) && len(r.events) < most; r.end++ {
		if s.history[r.end].event.table != nil {
			r.events = append(r.events, r.end)
		}
	}
	r.behind = r.end < len(s.history)
	return r
}

// backlog is the model of the cursors of a slicing.Reader. Their polls are answered
// in any order, and some wait while the source goes on.
type backlog struct {
	reader  *slicing.Reader[reply]
	cursors map[slicing.Cursor]int
	polls   []slicing.Poll
}

// nextReply returns what follows the last, from slices if the stream is behind.
func (s *stream) nextReply() reply {
	if s.backlog != nil {
		if r, ok := s.backlog.next(s.p.w); ok {
			return r
		}
	}
	setup := s.p.w.setup
	r := s.p.w.source.poll(s.next, setup.pageSize)
	s.backlog = nil
	if r.behind && r.Len() > 0 {
		reader := slicing.New(slicing.Limits{Cursors: min(setup.maxCursors, 4), Bytes: (4 + 4*s.p.w.pick(2)) * setup.pageSize}, r.toSlicing())
		if reader.Pays() {
			s.backlog = &backlog{reader: reader, cursors: map[slicing.Cursor]int{slicing.First: r.end}}
		}
	}
	return r
}

func (b *backlog) next(w *world) (reply, bool) {
	for {
		for _, c := range b.reader.Closed() {
			b.polls = slices.DeleteFunc(b.polls, func(p slicing.Poll) bool { return p.Cursor == c })
		}
		if b.reader.Done() {
			return reply{}, false
		}
		b.polls = append(b.polls, b.reader.Polls(w.setup.pageSize*(1+w.pick(2)))...)
		if r, skip, ok := b.reader.Next(); ok && (len(b.polls) == 0 || w.pick(2) == 0) {
			b.reader.Advance()
			r.events = r.events[skip:]
			return r, true
		}
		w.require(len(b.polls) > 0, "the slices wait for nothing")
		i := w.pick(len(b.polls))
		b.answer(w, b.polls[i])
		b.polls = slices.Delete(b.polls, i, i+1)
	}
}

func (b *backlog) answer(w *world, poll slicing.Poll) {
	src := w.source
	from, isOpen := b.cursors[poll.Cursor]
	if !isOpen {
		from = sort.Search(len(src.history), func(i int) bool { return !src.history[i].time.Before(poll.From) })
	}
	if from < src.oldest || w.fault("failed slice", 20) {
		b.reader.Failed(poll.Cursor)
		return
	}
	r := src.poll(from, poll.Events)
	b.cursors[poll.Cursor] = r.end
	var parts []slicing.Reply[reply]
	for size := w.setup.pageSize; len(r.events) > size; r.events = r.events[size:] {
		parts = append(parts, reply{src: src, events: r.events[:size], end: r.events[size-1] + 1, behind: true}.toSlicing())
	}
	b.reader.Replied(poll.Cursor, append(parts, r.toSlicing())...)
}
