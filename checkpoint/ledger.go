package checkpoint

import (
	"strings"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Ledger releases the edits of the acked prefix of what was emitted. Changes,
// idle positions and the progress of jobs all pass through it in emission order,
// so the stored state never claims more than has been delivered.
type Ledger struct {
	// open is in emission order. Only its first entry can be partly released.
	open []*Entry
}

// Entry is a run of messages, possibly empty, that were emitted together.
type Entry struct {
	Messages []cdc.Message
	// Partial is an Advance or a Progress as it stood before the first message,
	// for the ledger to move on with each ack. If nil, messages change no state.
	Partial Edit
	// Edits follow once every message is acked.
	Edits []Edit
	// Size is the memory that the entry holds until it closes.
	Size int

	acked    []bool
	released int // acked[:released] is all true
}

// Add appends an entry.
func (l *Ledger) Add(e *Entry) {
	e.acked = make([]bool, len(e.Messages))
	l.open = append(l.open, e)
}

// Ack records that the entry's i-th message is delivered for good.
func (e *Entry) Ack(i int) { e.acked[i] = true }

// Release returns the edits that the acks so far allow, and the entries that
// have thereby closed, both in emission order.
func (l *Ledger) Release() (edits []Edit, closed []*Entry) {
	for len(l.open) > 0 {
		e := l.open[0]
		before := e.released
		for e.released < len(e.acked) && e.acked[e.released] {
			e.released++
		}
		if e.released > before && e.Partial != nil {
			edits = append(edits, e.upToReleased())
		}
		if e.released < len(e.acked) {
			break
		}
		edits, closed = append(edits, e.Edits...), append(closed, e)
		l.open[0] = nil
		l.open = l.open[1:]
	}
	return edits, closed
}

func (e *Entry) upToReleased() Edit {
	last := &e.Messages[e.released-1]
	if progress, ofJob := e.Partial.(Progress); ofJob {
		progress.Rest.From = cdc.Bound(last.Resume)
		progress.Done += int64(e.released)
		return progress
	}
	// Clones, because the strings of a run of messages share their memory.
	position := cdc.Position(strings.Clone(last.Resume))
	return Advance{Position: position, Event: Event{ID: strings.Clone(last.EventID), Operation: last.Operation, Time: position.Timestamp()}}
}
