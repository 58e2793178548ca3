package engine

import (
	"slices"
	"sort"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/ordering"
)

// longestHold is how long a batch is held back while no ack comes. An output
// that waits for a full batch acks nothing until it gets more.
const longestHold = 3 * time.Second

// In an outage every message in flight is rejected alone, so the longest wait
// before a replay grows with their number.
const replaysPerSecond = 100

// delivery holds each message from its encoding until it is delivered.
type delivery struct {
	queue  *ordering.Queue[outMessage]
	ledger checkpoint.Ledger
	// size is that of the ledger's open entries.
	size int

	wanted    bool
	lastBatch Batch
	inFlight  map[Batch][]*item
	// wait is why the queue last gave nothing.
	wait ordering.Wait
	// silentSince is when an ack last came, or the first message in flight left.
	silentSince time.Time
	// searched is the longest that the source has taken over a change since the last ack.
	searched time.Duration
	// holding is set if a hold has begun since the last ack. Once heldUntil has
	// passed, no batch is held until the next ack.
	holding   bool
	heldUntil time.Time
	// rejected stay in flight while they wait to be sent again, so that only
	// their own documents wait with them. The list is in order of replayAt.
	rejected []*item
}

// outMessage is a message's place in the ledger.
type outMessage struct {
	entry      *checkpoint.Entry
	index      int
	rejections int
	replayAt   time.Time
}

func (m *outMessage) message() *cdc.Message { return &m.entry.Messages[m.index] }

type item = ordering.Item[outMessage]

func newDelivery(opts Options) delivery {
	rules := ordering.Rules{Limit: opts.Limit, ByDocument: opts.Ordering != OrderNone, OnePerBatch: opts.Ordering == OrderStrictly}
	return delivery{queue: ordering.New[outMessage](rules), inFlight: map[Batch][]*item{}}
}

// enqueue queues an entry's messages. A barrier is sent alone, after all before it.
func (e *Engine) enqueue(entry *checkpoint.Entry, barrier bool) {
	items := make([]item, len(entry.Messages))
	for i := range items {
		m := &entry.Messages[i]
		items[i] = item{Value: outMessage{entry: entry, index: i}, Document: m.Document, Key: m.Row, Whole: m.Whole, Barrier: barrier}
		e.delivery.queue.Push(&items[i])
	}
}

func (e *Engine) send() {
	d := &e.delivery
	for len(d.rejected) > 0 && e.due(d.rejected[0].Value.replayAt) {
		e.resolve(d.rejected[:1], true)
		d.rejected = d.rejected[1:]
	}
	if !d.wanted {
		return
	}
	if d.queue.InFlight() == 0 {
		d.silentSince = e.now
	}
	var items []*item
	items, d.wait = d.queue.Take(false)
	if d.wait == ordering.Held && e.givesUpHold() {
		items, d.wait = d.queue.Take(true)
	}
	if items == nil {
		return
	}
	messages := make([]*cdc.Message, len(items))
	for i, it := range items {
		messages[i] = it.Value.message()
	}
	d.wanted = false
	d.lastBatch++
	d.inFlight[d.lastBatch] = items
	e.command(Send{Batch: d.lastBatch, Messages: messages})
}

// givesUpHold never does so under strict ordering. What may have been overtaken
// is mended by sending it again, which a sink that skips repeats would ignore.
func (e *Engine) givesUpHold() bool {
	d := &e.delivery
	if !d.holding {
		d.holding, d.heldUntil = true, e.now.Add(longestHold)
	}
	if e.opts.Ordering == OrderStrictly || !e.due(d.heldUntil) {
		return false
	}
	if e.reports.holds.allows(e.now, time.Minute) {
		e.logf(Warn, "A batch was held back for %v behind an unacknowledged change of the same document, and now goes out. "+
			"The newer change is sent again afterwards, so that it comes last. The output is slow, or it waits for a full batch: give its batching a shorter period", longestHold)
	}
	return true
}

func (e *Engine) onAcked(a Acked) {
	d := &e.delivery
	items := d.inFlight[a.Batch]
	delete(d.inFlight, a.Batch)
	d.silentSince, d.searched, d.holding = e.now, 0, false
	for i, result := range a.Results {
		items[i].BatchLimit = result.BatchLimit
	}
	// Only a batch of one is ever Rejected.
	if a.Results == nil || a.Results[0].Verdict != cdc.Rejected {
		e.resolve(items, a.Results != nil)
		return
	}
	rejected := items[0]
	e.reportRejection(rejected.Value.message(), a.Results[0].Err)
	if !e.opts.ReplayNacks {
		e.resolve(items, false)
		return
	}
	retry := backOff{first: 2 * time.Millisecond, longest: max(time.Second, time.Duration(d.queue.InFlight())*time.Second/replaysPerSecond)}
	rejected.Value.rejections++
	rejected.Value.replayAt = e.now.Add(retry.after(rejected.Value.rejections))
	at := sort.Search(len(d.rejected), func(i int) bool { return d.rejected[i].Value.replayAt.After(rejected.Value.replayAt) })
	d.rejected = slices.Insert(d.rejected, at, rejected)
}

// resolve ends a batch's flight. Its messages are delivered, or go out again.
func (e *Engine) resolve(batch []*item, again bool) {
	var failed []bool
	if again {
		failed = slices.Repeat([]bool{true}, len(batch))
	}
	e.delivery.queue.Resolve(batch, failed, func(it *item) { it.Value.entry.Ack(it.Value.index) })
	e.release()
}
