package input

import (
	"context"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/ordering"
	"github.com/mongocdc/mongocdc/internal/render"
)

const (
	// groupOverhead makes even empty groups count, so that idle positions
	// cannot pile up for ever behind a message that is never acked.
	groupOverhead = 256
	// batchesAhead bounds what waits to be sent. More would gain no speed, and
	// would delay the changes that follow a copy's turn.
	batchesAhead = 2
)

// group is the messages of one ledger entry. They share their memory, so it
// counts against buffer_bytes until the entry closes.
type group struct {
	entry checkpoint.Entry
	size  int
	asOf  time.Time
	// barrier has each message sent alone, and urgent has the checkpoint written
	// as soon as the entry closes.
	barrier, urgent bool
	closed          chan struct{} // may be nil
}

// parcel is a message and its place in the ledger.
type parcel struct {
	*render.Message
	entry      *checkpoint.Entry
	index      int
	rejections int
}

type item = ordering.Item[parcel]

// signal wakes the one goroutine that waits on it, now or when it next does.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// delivery drives the ordering queue and the ledger. The sequencer adds to it,
// Benthos takes batches and acks them, and the keeper stores its state.
type delivery struct {
	conf    *config.Config
	log     *service.Logger
	metrics *metrics

	// Raised for ReadBatch, the sequencer and the keeper in turn.
	sendable, roomy, storeNow signal

	mu     sync.Mutex
	queue  *ordering.Queue[parcel]
	ledger *checkpoint.Ledger
	groups []*group // the ledger's open entries
	size   int      // of groups
	// version counts the ledger's moves.
	version uint64
	asOf    time.Time
	// wait is why the last take gave nothing, and cramped says that the
	// sequencer waits on buffer_bytes.
	wait    ordering.Wait
	cramped bool
	// silentSince is when an ack last came, or the first message in flight left.
	silentSince time.Time
	// heldUntil is zero unless a hold has begun since the last ack. Once it has
	// passed, no batch is held until the next ack.
	heldUntil, holdLogged time.Time
	doublings             int
}

func newDelivery(conf *config.Config, log *service.Logger, m *metrics, state *checkpoint.State) *delivery {
	d := &delivery{
		conf: conf, log: log, metrics: m,
		sendable: make(signal, 1), roomy: make(signal, 1), storeNow: make(signal, 1),
		ledger: checkpoint.NewLedger(state),
		queue: ordering.New[parcel](ordering.Rules{
			Limit:       conf.Checkpoint.Limit,
			ByDocument:  conf.Ordering != config.OrderNone,
			OnePerBatch: conf.Ordering == config.OrderStrictly,
		}),
		asOf: time.Now(),
	}
	if state.Position != "" {
		d.asOf = state.Position.Time()
	}
	return d
}

// awaitRoom waits until a group of this size may be added. Half of buffer_bytes
// is for messages, and any one group may pass alone.
func (d *delivery) awaitRoom(ctx context.Context, size int) error {
	for {
		d.mu.Lock()
		d.cramped = d.size > 0 && d.size+size > d.conf.BufferBytes/2
		room := !d.cramped && d.queue.Queued()/batchesAhead < d.conf.Checkpoint.Limit
		d.mu.Unlock()
		if room {
			return nil
		}
		select {
		case <-d.roomy:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (d *delivery) add(g *group, messages []render.Message) {
	items := make([]item, len(messages))
	for i := range messages {
		m := &messages[i]
		items[i] = item{Value: parcel{Message: m, entry: &g.entry, index: i}, Document: m.Document, Key: m.Key, Whole: m.Whole, Barrier: g.barrier}
	}
	g.size += groupOverhead

	d.mu.Lock()
	defer d.mu.Unlock()
	d.ledger.Add(&g.entry, len(items))
	d.groups, d.size = append(d.groups, g), d.size+g.size
	for i := range items {
		d.queue.Push(&items[i])
	}
	d.advance()
	if len(items) > 0 {
		d.sendable.raise()
	}
}

// advance moves the ledger on. It needs mu.
func (d *delivery) advance() {
	closed, moved := d.ledger.Advance()
	if !moved {
		return
	}
	d.version++
	urgent := d.conf.Checkpoint.Interval == 0
	for _, g := range d.groups[:closed] {
		d.size -= g.size
		urgent = urgent || g.urgent
		if !g.asOf.IsZero() {
			d.asOf = g.asOf
		}
		if g.closed != nil {
			close(g.closed)
		}
	}
	clear(d.groups[:closed])
	d.groups = d.groups[closed:]
	d.roomy.raise()
	if urgent {
		d.storeNow.raise()
	}
}

// delivered returns the acked state and its version, or nil if that is still known.
func (d *delivery) delivered(known uint64) (*checkpoint.State, uint64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.version == known {
		return nil, known
	}
	return d.ledger.State(), d.version
}
