package checkpoint

// Ledger applies to a state the acked prefix of what was emitted. Changes, idle
// positions and the progress of copies all pass through it in emission order,
// so the state never claims more than has been delivered. It does no I/O and is
// not safe for concurrent use.
type Ledger struct {
	state *State
	// open is in emission order. Only its first entry can be partly applied.
	open []*Entry
}

// Entry is a run of messages, possibly empty, that were emitted together.
type Entry struct {
	// Advance records that the messages from from up to to are delivered. Each
	// call begins where the last ended, and exactly one reaches the entry's
	// length, also if that is zero.
	Advance func(s *State, from, to int)

	acked   []bool
	applied int // acked[:applied] is all true, and is reflected in the state
}

// NewLedger returns a ledger that owns state.
func NewLedger(state *State) *Ledger { return &Ledger{state: state} }

// Add appends an entry of the given number of messages.
func (l *Ledger) Add(e *Entry, messages int) {
	e.acked = make([]bool, messages)
	l.open = append(l.open, e)
}

// Ack records that the entry's i-th message is delivered for good.
func (e *Entry) Ack(i int) { e.acked[i] = true }

// Advance applies what the acks so far allow. It returns how many entries that
// closed, oldest first, and whether it applied anything.
func (l *Ledger) Advance() (closed int, moved bool) {
	for len(l.open) > 0 {
		e := l.open[0]
		from := e.applied
		for e.applied < len(e.acked) && e.acked[e.applied] {
			e.applied++
		}
		whole := e.applied == len(e.acked)
		if whole || e.applied > from {
			e.Advance(l.state, from, e.applied)
			moved = true
		}
		if !whole {
			break
		}
		l.open[0] = nil
		l.open = l.open[1:]
		closed++
	}
	return closed, moved
}

// State returns a copy of the delivered state.
func (l *Ledger) State() *State { return l.state.Clone() }
