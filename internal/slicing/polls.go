package slicing

import "github.com/mongocdc/mongocdc/internal/cdc"

// Pays reports whether enough seems to be waiting for another cursor.
func (r *Reader[E]) Pays() bool {
	_, pays := r.nextStart()
	return pays
}

// Polls returns those that are due, each for at most most events. Earlier slices
// get the memory first.
func (r *Reader[E]) Polls(most int) (polls []Poll) {
	// What lies past a slice and a small margin would be read twice.
	most = min(most, r.sliceLength()+r.sliceLength()/16)
	room, page := r.limits.Bytes, most*r.rate.eventBytes
	for _, s := range r.open {
		room -= s.bytes()
	}
	for i := 0; i < len(r.open) || room >= page && r.begin(); i++ {
		s := r.open[i]
		if s.asked > 0 || s.status != reading || r.isRead(i) || room < page && (i > 0 || len(s.replies) > 1) {
			continue
		}
		events := r.pollSize(i, most)
		s.asked = events * r.rate.eventBytes
		room -= s.asked
		polls = append(polls, Poll{Cursor: s.cursor, From: s.from, Events: events})
	}
	return polls
}

// pollSize ends a slice just past the start of the next, since what lies beyond
// is read twice. The margin doubles each time that it proves too small.
func (r *Reader[E]) pollSize(i, most int) int {
	if i+1 == len(r.open) {
		return most
	}
	s := r.open[i]
	margin := max(1, most/32) << min(s.lastPolls, 6)
	left := r.rate.between(s.front(), r.open[i+1].from) + margin
	if left < most {
		s.lastPolls++
	}
	return min(left, most)
}

// begin adds a slice after the others, if that pays.
func (r *Reader[E]) begin() bool {
	from, pays := r.nextStart()
	if pays {
		r.newest++
		r.open = append(r.open, &slice[E]{cursor: r.newest, from: from})
	}
	return pays
}

func (r *Reader[E]) nextStart() (from cdc.Time, pays bool) {
	if len(r.open) == 0 || len(r.open) >= r.limits.Cursors {
		return from, false
	}
	newest, front := r.open[len(r.open)-1], r.front(len(r.open))
	from, end := r.rate.after(front, r.sliceLength()), r.now
	if front.Before(r.end) {
		end = r.end
	}
	return from, newest.status == reading && front.After(r.pause) && r.rate.between(from, end) >= r.sliceLength()/2
}

// sliceLength is the events of one slice. The earliest slice is given out as it is
// read and the newest has hardly begun, so several of this length fit in memory.
func (r *Reader[E]) sliceLength() int { return max(2, r.limits.Bytes/3/r.rate.eventBytes) }
