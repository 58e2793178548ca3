package audit

import (
	"bytes"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	// maxScanBytes bounds the records read for one page, beside their count.
	maxScanBytes = 128 << 20
	// maxPageBytes ends a page early. One larger value still passes.
	maxPageBytes = 16 << 20
)

// step is a change that touched the field.
type step struct {
	effect
	operation, user, order string
	at                     time.Time
}

// entry is a step that altered the field, with the value that it left.
type entry struct {
	user, order string
	at          time.Time
	value       bson.RawValue
	partial     bool
}

// page works out one page of a trail from a document's records, newest first.
//
// A step cannot be judged when it is met. An edit inside the field needs the
// value that it was applied to, and a write to a parent needs the value before
// it, to tell whether it altered anything. So steps wait until an older one
// overwrites the field, and are then replayed from there.
type page struct {
	field      []string
	limit      int
	maxRecords int

	entries []entry // newest first
	next    string  // the cursor of the next page; empty if there is none

	waiting    []step // newest first
	settled    string // the order of the oldest record that is newer than every waiting step
	last       string // the order of the oldest record so far
	entryBytes int
	records    int
	scanBytes  int
}

// add takes the next older record, and reports whether the page needs more.
func (p *page) add(r *record, size int) bool {
	if s := (step{r.effectOn(p.field), r.OperationType, r.User, r.Trail.Order, r.Timestamp}); s.touches() {
		if s.overwrites {
			var before tree
			s.applyTo(&before)
			p.judge(before)
		}
		if len(p.waiting) == 0 {
			p.settled = p.last
		}
		p.waiting = append(p.waiting, s)
	}
	p.last, p.records, p.scanBytes = r.Trail.Order, p.records+1, p.scanBytes+size
	if p.next == "" && (p.records >= p.maxRecords || p.scanBytes >= maxScanBytes) {
		p.cutShort()
	}
	return p.next == ""
}

// cutShort ends a page that has used up its work. The next page starts at the
// waiting steps, with a whole allowance to judge them. If this page started
// there already, they are judged without the value before them.
func (p *page) cutShort() {
	if len(p.waiting) > 0 && p.settled != "" {
		p.next = p.settled
		return
	}
	p.next = p.last
	p.finish()
}

// finish is called when there is no older record.
func (p *page) finish() { p.judge(tree{partial: true}) }

// judge replays the waiting steps on the value before them.
func (p *page) judge(field tree) {
	// Only the newest steps can be on this page, so only their values are built.
	// Every step but the newest is an edit inside the field, and so is listed.
	room := p.limit - len(p.entries)
	keep := max(1-len(p.entries), 0) // the first entry of a page may have any size
	var listed []entry               // oldest first
	size, overflows := 0, false
	for i, s := range slices.Backward(p.waiting) {
		alters := s.alters(&field)
		s.applyTo(&field)
		if !alters {
			continue
		}
		if i > room {
			overflows = true
			continue
		}
		value, partial := field.current()
		value.Value = bytes.Clone(value.Value) // or it would keep its whole record in memory
		listed, size = append(listed, entry{s.user, s.order, s.at, value, partial}), size+len(value.Value)
		for len(listed) > room || len(listed) > keep && p.entryBytes+size > maxPageBytes {
			size, overflows = size-len(listed[0].value.Value), true
			listed = slices.Delete(listed, 0, 1)
		}
	}
	slices.Reverse(listed)
	p.entries, p.entryBytes = append(p.entries, listed...), p.entryBytes+size
	p.waiting = nil
	if overflows {
		p.next = p.entries[len(p.entries)-1].order
	}
}

// alters reports whether the step belongs in the trail, given the field before it.
func (s step) alters(field *tree) bool {
	switch {
	case s.named || s.unknown:
		return true
	case s.operation == opInsert:
		return !s.value.IsZero()
	}
	before, partial := field.current()
	if partial {
		// Nothing shows that it left the field alone; but a read removes nothing.
		return s.operation != opRead || !s.value.IsZero()
	}
	return !same(before, s.value)
}

func (s step) applyTo(field *tree) {
	if s.overwrites {
		*field = tree{value: s.value, partial: s.unknown}
	}
	for _, e := range s.inside {
		field.apply(e)
	}
}
