package slicing

import "github.com/mongocdc/mongocdc/internal/cdc"

type status uint8

const (
	reading status = iota
	caughtUp
	failed
)

// slice is what one cursor has read.
type slice[E Events] struct {
	cursor Cursor
	status status
	// from is where the cursor began, and reached the time of its last event, or zero.
	from, reached cdc.Time
	// asked is the expected size of the reply that is under way, or zero.
	asked int
	// lastPolls counts the polls that were meant to be its last.
	lastPolls int

	replies []held[E]
	// joined says that replies[0], less its first skip events, follows the last event given out.
	joined bool
	skip   int
}

// held is a reply and the position of its last event, if it has one. The events may
// not be looked at once they are given out.
type held[E Events] struct {
	Reply[E]
	last cdc.Position
}

func (s *slice[E]) front() cdc.Time { return cdc.Later(s.from, s.reached) }

func (s *slice[E]) add(reply Reply[E]) {
	h := held[E]{Reply: reply}
	if n := reply.Events.Len(); n > 0 {
		h.last = reply.Events.At(n - 1)
		s.reached = h.last.Timestamp()
	}
	s.replies, s.asked = append(s.replies, h), 0
}

func (s *slice[E]) shift() (last cdc.Position) {
	last, s.replies[0] = s.replies[0].last, held[E]{}
	s.replies, s.skip = s.replies[1:], 0
	return last
}

// join drops the events up to last. It reports false if the slice has passed that
// event's time without it.
func (s *slice[E]) join(last cdc.Position) (agrees bool) {
	for !s.joined && len(s.replies) > 0 {
		events := s.replies[0].Events
		for i := range events.Len() {
			at := events.At(i)
			if at == last {
				s.joined, s.skip = true, i+1
				return true
			}
			if at.Timestamp().After(last.Timestamp()) {
				return false
			}
		}
		s.shift()
	}
	return true
}

func (s *slice[E]) bytes() int {
	sum := s.asked
	for _, reply := range s.replies {
		sum += reply.Bytes
	}
	return sum
}
