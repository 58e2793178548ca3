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
			p.judge(s)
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
func (p *page) finish() { p.judge(step{effect: effect{overwrites: true, unknown: true}}) }

// judge replays the waiting steps on the value that base left, and lists those that altered it.
func (p *page) judge(base step) {
	var (
		field    tree
		altering []int // indexes of waiting, oldest step first
	)
	base.applyTo(&field)
	for i, s := range slices.Backward(p.waiting) {
		// A copied document can be newer than its place in the trail, and so already show what s did.
		if s.named && base.operation == opRead || s.alters(&field) {
			altering = append(altering, i)
		}
		s.applyTo(&field)
	}

	// Values are built in a second replay, for the newest steps alone.
	room := p.limit - len(p.entries)
	overflows := len(altering) > room
	altering = altering[max(len(altering)-room, 0):]
	keep := max(1-len(p.entries), 0) // the first entry of a page may have any size
	var listed []entry               // newest first
	base.applyTo(&field)
	for i, s := range slices.Backward(p.waiting) {
		s.applyTo(&field)
		if len(altering) == 0 || i != altering[0] {
			continue
		}
		value, partial := field.current()
		value.Value = bytes.Clone(value.Value) // or it would keep its whole record in memory
		altering, listed = altering[1:], slices.Insert(listed, 0, entry{s.user, s.order, s.at, value, partial})
		p.entryBytes += len(value.Value)
		for p.entryBytes > maxPageBytes && len(listed) > keep {
			overflows = true
			p.entryBytes -= len(listed[len(listed)-1].value.Value)
			listed = listed[:len(listed)-1]
		}
	}
	p.entries, p.waiting = append(p.entries, listed...), nil
	if overflows {
		p.next = p.entries[len(p.entries)-1].order
	}
}

// alters reports whether the step belongs in the trail, given the field before it.
func (s step) alters(field *tree) bool {
	switch {
	case s.unknown:
		return true
	case s.operation == opInsert:
		return !s.value.IsZero()
	case !s.overwrites:
		return slices.ContainsFunc(s.inside, func(e edit) bool { return e.truncate || !field.holds(e.path, e.value) })
	case s.operation == opRead && s.value.IsZero():
		// Only a known value can be seen to have gone.
		return !field.partial && !field.holds(nil, s.value)
	default:
		return !field.holds(nil, s.value)
	}
}

func (s step) applyTo(field *tree) {
	if s.overwrites {
		*field = tree{value: s.value, partial: s.unknown}
	}
	for _, e := range s.inside {
		field.apply(e)
	}
}
