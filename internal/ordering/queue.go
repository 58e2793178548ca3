// Package ordering decides which messages go out next, so that the last version
// of a document to reach the output is its newest, however Benthos reorders and
// rejects batches. It does no I/O, reads no clock and starts no goroutine; its
// caller provides the locking and decides when a hold has lasted too long.
package ordering

import (
	"cmp"
	"slices"
)

// Rules configure a queue.
type Rules struct {
	// Limit is the most messages in flight.
	Limit int
	// ByDocument holds a batch back while another in flight has one of its
	// documents. OnePerBatch also ends a batch before a document repeats.
	ByDocument, OnePerBatch bool
}

// Item is one message on its way to the output.
type Item[T any] struct {
	Value T
	// Document is equal for messages that must stay in order.
	Document uint64
	// Key is equal for those of them that write the same row of the destination.
	Key uint64
	// Whole says that the message gives that row's entire state, so that the
	// order of the row's changes before it no longer matters.
	Whole bool
	// Barrier sends the message alone, after all before it and before all after it.
	Barrier bool
	// BatchLimit is the size of the largest batch that may hold the message. Push
	// sets it, and the caller may lower it before Resolve.
	BatchLimit int

	seq    uint64
	status status
	// doubtful says that the last delivery may have overtaken an earlier
	// change of the document.
	doubtful bool
	chain    *chain[T]
	next     *Item[T] // in chain
}

type status uint8

const (
	queued status = iota
	flying
	acked
	rejected
)

// Wait says why Take returned nothing.
type Wait uint8

// The reasons for an empty Take.
const (
	Empty   Wait = iota // nothing is queued
	Full                // Limit messages are in flight
	Held                // a batch in flight has one of the next batch's documents
	Barrier             // a barrier waits, or is waited for
)

// Queue holds messages from their emission until they are settled: delivered
// in a way that no later event can make stale.
type Queue[T any] struct {
	rules Rules
	seq   uint64
	// fresh and replays are each in emission order. Replays go first, and
	// in batches of their own, so a poisoned message rejects no new one.
	fresh, replays []*Item[T]
	// unsettled counts the items that were taken at least once.
	unsettled, inFlight int
	barrierOut          bool
	chains              map[uint64]*chain[T]
	visit               uint64
}

// New returns an empty queue.
func New[T any](rules Rules) *Queue[T] {
	return &Queue[T]{rules: rules, chains: map[uint64]*chain[T]{}}
}

// Push adds the next message in emission order.
func (q *Queue[T]) Push(item *Item[T]) {
	q.seq++
	item.seq, item.BatchLimit = q.seq, q.rules.Limit
	q.fresh = append(q.fresh, item)
}

// Queued returns how many messages have not been taken yet.
func (q *Queue[T]) Queued() int { return len(q.fresh) }

// Replaying reports whether the next batch is one of replays.
func (q *Queue[T]) Replaying() bool { return len(q.replays) > 0 }

// InFlight returns how many messages are taken and not yet resolved.
func (q *Queue[T]) InFlight() int { return q.inFlight }

// Take returns the next batch, or why there is none. With force it gives up a
// hold, at the price of replaying what may then have been overtaken.
func (q *Queue[T]) Take(force bool) ([]*Item[T], Wait) {
	from, replay := &q.fresh, q.Replaying()
	if replay {
		from = &q.replays
	}
	switch {
	case len(*from) == 0:
		return nil, Empty
	case !replay && (q.barrierOut || (*from)[0].Barrier && q.unsettled > 0):
		return nil, Barrier
	case q.inFlight >= q.rules.Limit:
		return nil, Full
	}
	n := q.span((*from)[:min(len(*from), q.rules.Limit-q.inFlight)])
	if !force && q.inFlight > 0 && slices.ContainsFunc((*from)[:n], q.busy) {
		return nil, Held
	}

	batch := slices.Clone((*from)[:n])
	clear((*from)[:n])
	*from = (*from)[n:]
	q.inFlight += n
	if !replay {
		q.unsettled += n
		q.barrierOut = batch[0].Barrier
	}
	if q.rules.ByDocument {
		q.launch(batch)
	}
	return batch, Empty
}

// span returns how many of the items may share a batch.
func (q *Queue[T]) span(items []*Item[T]) int {
	if items[0].Barrier {
		return 1
	}
	seen := map[uint64]bool{}
	limit := len(items)
	for i, item := range items {
		limit = min(limit, item.BatchLimit)
		if i >= limit || item.Barrier || seen[item.Document] {
			return i
		}
		if q.rules.OnePerBatch {
			seen[item.Document] = true
		}
	}
	return len(items)
}

// Resolve records the outcome of a batch from Take. failed is nil if the whole
// batch was acked, and otherwise says which of its messages were rejected.
// settle is called for each message, of any batch, that is now settled.
func (q *Queue[T]) Resolve(batch []*Item[T], failed []bool, settle func(*Item[T])) {
	q.inFlight -= len(batch)
	for i, item := range batch {
		item.status = acked
		if failed != nil && failed[i] {
			item.status = rejected
		}
	}
	done := func(item *Item[T]) {
		q.unsettled--
		q.barrierOut = q.barrierOut && !item.Barrier
		settle(item)
	}
	waiting := len(q.replays)
	if q.rules.ByDocument {
		q.land(batch, done)
	} else {
		for _, item := range batch {
			if item.status == rejected {
				q.replay(item)
			} else {
				done(item)
			}
		}
	}
	if len(q.replays) > waiting {
		slices.SortFunc(q.replays, func(a, b *Item[T]) int { return cmp.Compare(a.seq, b.seq) })
	}
}

func (q *Queue[T]) replay(item *Item[T]) {
	item.status = queued
	q.replays = append(q.replays, item)
}
