// Package slicing decides how a backlog of changes is read on several cursors, and
// joins what they read into what one cursor would have given. It does no I/O.
//
// Each cursor reads a slice, from a cluster time until it has an event at or after
// the start of the next slice. So neighbours overlap, and the later one is joined
// after its own copy of the last event given out:
//
//	first   a b c d e
//	second        d e f g h
//	output  a b c d e f g h
//
// That holds wherever a reply ends, also among the events of a transaction, which
// share a time. A bad guess of where to begin a slice costs only speed. A slice that
// lacks the event is of another history, and none of it is given out.
package slicing

import (
	"cmp"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Events is the whole events of one reply.
type Events interface {
	Len() int
	// At returns the position of the i-th.
	At(i int) cdc.Position
}

// Reply is the result of one Poll.
type Reply[E Events] struct {
	Events E
	// Bytes is the memory that they take.
	Bytes int
	// Behind says that the cursor has more.
	Behind bool
	// Now is the latest cluster time that the server knows of.
	Now cdc.Time
}

// Cursor names the cursor of a slice.
type Cursor int

// First is the cursor that was open before the Reader began.
const First Cursor = 0

// Poll asks a cursor for its next reply. A new one is first opened at From.
type Poll struct {
	Cursor Cursor
	From   cdc.Time
	Events int
}

// Limits bounds a Reader.
type Limits struct {
	Cursors int
	// Bytes bounds the replies that wait or are asked for. The slice that is being
	// given out may have two more.
	Bytes int
}

// Reader reads from the moment that a cursor is behind until one has caught up or
// the earliest has failed.
type Reader[E Events] struct {
	limits Limits
	rate   rate
	now    cdc.Time
	// open is in order of from. Only open[0] gives out events.
	open   []*slice[E]
	newest Cursor
	closed []Cursor
	// last is the position of the last event given out.
	last cdc.Position
	// Until the reading has passed them, no slice begins before pause, and
	// none at or after end, from which a slice has found nothing.
	pause, end cdc.Time
}

// New returns a Reader that goes on after a reply of First, which has events.
func New[E Events](limits Limits, after Reply[E]) *Reader[E] {
	r := &Reader[E]{limits: limits, now: after.Now, last: after.Events.At(after.Events.Len() - 1)}
	r.rate.observe(after.Events, after.Bytes)
	r.open = []*slice[E]{{cursor: First, reached: r.last.Timestamp(), joined: true}}
	return r
}

// Replied takes the answer to a Poll, in one part or more. Each is given out by itself.
func (r *Reader[E]) Replied(c Cursor, parts ...Reply[E]) {
	i := r.index(c)
	if i < 0 {
		return
	}
	s := r.open[i]
	for _, part := range parts {
		s.add(part)
		r.now = cdc.Later(r.now, part.Now)
		r.rate.observe(part.Events, part.Bytes)
	}
	switch {
	case parts[len(parts)-1].Behind:
	case s.reached.IsZero():
		r.end = s.from
		r.close(i, len(r.open))
	default:
		s.status = caughtUp
		r.close(i+1, len(r.open))
	}
	// When the writes have sped up, the later slices would hold the memory and wait.
	const longest = 4
	if len(r.open) > 1 && r.rate.between(r.front(1), r.open[1].from) > longest*r.sliceLength() {
		r.close(1, len(r.open))
	}
	r.settle()
}

// Failed takes the failure of a Poll. The slice before it reads on in its place. The
// next would likely fare no better, so none begins for a while.
func (r *Reader[E]) Failed(c Cursor) {
	const pausedSlices = 8
	if i := r.index(c); i > 0 {
		r.pause = r.rate.after(r.open[i].from, pausedSlices*r.sliceLength())
		r.close(i, len(r.open))
	} else if i == 0 {
		r.open[0].status, r.open[0].asked = failed, 0
		r.close(1, len(r.open))
	}
	r.settle()
}

// Next returns the next reply in order, if it has come. Its first skip events
// have been given out already.
func (r *Reader[E]) Next() (events E, skip int, ok bool) {
	if len(r.open) == 0 || len(r.open[0].replies) == 0 {
		return events, 0, false
	}
	return r.open[0].replies[0].Events, r.open[0].skip, true
}

// Advance passes the reply that Next has returned.
func (r *Reader[E]) Advance() {
	r.last = cmp.Or(r.open[0].shift(), r.last)
	r.settle()
}

// Closed returns, once, the cursors that are of no more use.
func (r *Reader[E]) Closed() (closed []Cursor) {
	closed, r.closed = r.closed, nil
	return closed
}

// Done reports whether all is given out. At most one cursor is then left, which is
// just after the last reply. If none is, the caller opens one there.
func (r *Reader[E]) Done() bool {
	return len(r.open) == 0 || r.open[0].status == caughtUp && len(r.open[0].replies) == 0
}

// settle closes the slices that are overtaken or finished, and joins the earliest.
func (r *Reader[E]) settle() {
	for i := len(r.open) - 1; i > 0; i-- {
		if s := r.open[i]; s.asked == 0 && s.reached.Before(r.open[i-1].reached) {
			r.close(i, i+1)
		}
	}
	for len(r.open) > 0 {
		head := r.open[0]
		switch agrees := head.join(r.last); {
		case !agrees || len(head.replies) == 0 && (head.status == failed || head.status == caughtUp && !head.joined):
			r.close(0, len(r.open))
		case len(head.replies) == 0 && head.asked == 0 && r.isRead(0):
			r.close(0, 1)
		default:
			return
		}
	}
}

// front is how far the first n slices have read. The earliest may not yet have got to
// what is given out. A slice begun from there would give nothing new, and neither
// would the next, for as long as it takes them to creep through an idle time.
func (r *Reader[E]) front(n int) cdc.Time {
	front := r.last.Timestamp()
	for _, s := range r.open[:n] {
		front = cdc.Later(front, s.front())
	}
	return front
}

// isRead reports whether the i-th slice has an event that the next has too.
func (r *Reader[E]) isRead(i int) bool {
	return i+1 < len(r.open) && !r.open[i].reached.Before(r.open[i+1].from)
}

func (r *Reader[E]) close(from, to int) {
	for _, s := range r.open[from:to] {
		r.closed = append(r.closed, s.cursor)
	}
	r.open = slices.Delete(r.open, from, to)
}

func (r *Reader[E]) index(c Cursor) int {
	return slices.IndexFunc(r.open, func(s *slice[E]) bool { return s.cursor == c })
}
