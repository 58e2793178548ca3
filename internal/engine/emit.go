package engine

import (
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

const (
	// entryOverhead makes even an entry without messages count, so that idle
	// positions cannot pile up for ever behind a message that is never acked.
	entryOverhead = 256
	// batchesAhead bounds what waits to be sent. More would gain no speed, and
	// would delay the changes that follow the jobs' turn.
	batchesAhead = 2
)

// outgoing is what has its place in the output, and is not yet encoded.
type outgoing struct {
	queue []*emission
	// edits are made and wait for an emission to end.
	edits []checkpoint.Edit
	// encoding says that an Encode of the queue's head is under way.
	encoding bool
	// accepted counts the emissions so far, and delivered those that are.
	accepted, delivered uint64
	// ends holds the last ledger entry of each emission between the two.
	ends []end
}

// emission is some content, possibly none, and how it moves the state.
type emission struct {
	content cdc.Content
	// partial and edits are those of its ledger entries.
	partial checkpoint.Edit
	edits   []checkpoint.Edit
	// urgent has the checkpoint written as soon as it is delivered.
	urgent bool
	// unlisted holds the collections of which the memory may lack any key.
	unlisted map[cdc.Namespace]bool
	// asOf is that of the page that it ends, if any.
	asOf time.Time
}

type end struct {
	entry  *checkpoint.Entry
	urgent bool
	asOf   time.Time
}

// edit changes the emitted state at once. The edit takes its place in the output
// before any later content, and in one entry with the edits next to it.
func (e *Engine) edit(edit checkpoint.Edit) {
	e.emitted.Apply(edit)
	e.outgoing.edits = append(e.outgoing.edits, edit)
}

// flushEdits gives the waiting edits their place, and reports whether there were any.
func (e *Engine) flushEdits() bool {
	waiting := len(e.outgoing.edits) > 0
	if waiting {
		e.announce(nil)
	}
	return waiting
}

// announce gives the waiting edits their place, behind a control event if those
// are switched on, and has them stored promptly.
func (e *Engine) announce(control *cdc.Control) {
	out := &e.outgoing
	em := &emission{edits: out.edits, urgent: true}
	if e.opts.ControlEvents {
		em.content.Control = control
	}
	out.queue, out.edits = append(out.queue, em), nil
	out.accepted++
}

// accept gives an emission the next place in the output. The emitted state takes
// its edits at once.
func (e *Engine) accept(em emission) {
	e.flushEdits()
	em.content.Aliases = e.emitted.Aliases
	for _, edit := range em.edits {
		e.emitted.Apply(edit)
	}
	e.outgoing.queue = append(e.outgoing.queue, &em)
	e.outgoing.accepted++
}

// mark returns the count that outgoing.delivered must reach for all that has been
// accepted or edited so far to be delivered.
func (e *Engine) mark() uint64 {
	e.flushEdits()
	return e.outgoing.accepted
}

// emit takes the next emission one step on, and reports whether it could.
func (e *Engine) emit() bool {
	out, d := &e.outgoing, &e.delivery
	if len(out.queue) == 0 || out.encoding || e.bufferIsFull() || d.queue.Queued() >= batchesAhead*e.opts.Limit {
		return false
	}
	head := out.queue[0]
	switch {
	case head.content.Len() == 0:
		e.enter(&checkpoint.Entry{})
	case e.saving.ahead.waits():
		return false
	case e.link.status == open || e.link.failures == 0 || e.due(e.link.retryAt):
		out.encoding = true
		e.command(Encode{Content: head.content, Bytes: e.opts.Budget.Run})
	default:
		return false
	}
	return true
}

func (e *Engine) bufferIsFull() bool {
	size, budget := e.delivery.size, e.opts.Budget
	return size > 0 && size+budget.Run > budget.Messages
}

func (e *Engine) onEncoded(encoded Encoded) {
	out := &e.outgoing
	out.encoding = false
	if encoded.Err != nil {
		e.disconnect(ReadError, encoded.Err)
		return
	}
	head := out.queue[0]
	entry := &checkpoint.Entry{Messages: encoded.Messages, Partial: head.partial, Size: encoded.Size}
	e.admit(entry, head)
	head.content.Skip(len(encoded.Messages))
	if progress, ofJob := head.partial.(checkpoint.Progress); ofJob {
		progress.Done += int64(len(encoded.Messages))
		head.partial = progress
	}
	e.enter(entry)
}

// enter adds an entry of the head emission to the ledger. The last one takes
// the emission's edits.
func (e *Engine) enter(entry *checkpoint.Entry) {
	out := &e.outgoing
	if head := out.queue[0]; head.content.Len() == 0 {
		entry.Edits = head.edits
		out.ends = append(out.ends, end{entry: entry, urgent: head.urgent, asOf: head.asOf})
		out.queue[0] = nil
		out.queue = out.queue[1:]
	}
	for _, edit := range entry.Edits {
		if forget, forgets := edit.(checkpoint.Forget); forgets {
			e.command(Forget(forget))
		}
	}
	entry.Size += entryOverhead
	e.delivery.size += entry.Size
	e.delivery.ledger.Add(entry)
	e.release()
}

// release applies to the acked state what the ledger allows.
func (e *Engine) release() {
	out := &e.outgoing
	edits, closed := e.delivery.ledger.Release()
	for _, edit := range edits {
		before := e.acked.Position
		e.reportEdit(edit)
		changed := e.acked.Apply(edit)
		e.saving.note(edit, changed, e.acked.Position > before)
	}
	for _, entry := range closed {
		e.delivery.size -= entry.Size
		if len(out.ends) > 0 && out.ends[0].entry == entry {
			e.saving.urgent = e.saving.urgent || out.ends[0].urgent
			if out.ends[0].asOf.After(e.reports.asOf) {
				e.reports.asOf = out.ends[0].asOf
			}
			out.ends[0] = end{}
			out.ends = out.ends[1:]
			out.delivered++
		}
	}
}
