package input

import (
	"context"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/schema"
)

// A group is flushed at this share of buffer_bytes, so that a few changes that
// stand for large documents are not all encoded at once.
const groupShare = 16

// emitter hands encoded messages to delivery, each with the step that it makes.
// It takes each step at once in its own state, which therefore says what has
// been emitted; the ledger takes the same steps as the messages are acked. One
// goroutine uses it at a time.
type emitter struct {
	conf     *config.Config
	log      *service.Logger
	metrics  *metrics
	state    *checkpoint.State
	encoder  *render.Encoder
	delivery *delivery
}

func newEmitter(conf *config.Config, log *service.Logger, m *metrics, stored *checkpoint.State, schemas *schema.Set) *emitter {
	return &emitter{
		conf: conf, log: log, metrics: m,
		state:    stored.Clone(),
		encoder:  render.NewEncoder(conf, schemas),
		delivery: newDelivery(conf, log, m, stored.Clone()),
	}
}

// progress says how a run of messages moves the state.
type progress struct {
	// upTo, if set, records that the messages up to and including last are
	// delivered, of which count were not yet recorded.
	upTo func(s *checkpoint.State, last *render.Message, count int)
	// then, if set, follows once they all are.
	then checkpoint.Step
	// asOf, if set, is a time before which every change is then delivered.
	asOf time.Time
}

// emitEach encodes n messages and emits them, waiting for room as it goes.
func (e *emitter) emitEach(ctx context.Context, n int, encode func(i int) error, p progress) error {
	defer e.encoder.Reset()
	for i := range n {
		if e.encoder.Size() >= e.conf.BufferBytes/groupShare {
			if err := e.emitEncoded(ctx, progress{upTo: p.upTo}); err != nil {
				return err
			}
		}
		if err := encode(i); err != nil {
			return err
		}
	}
	return e.emitEncoded(ctx, p)
}

func (e *emitter) emitEncoded(ctx context.Context, p progress) error {
	if err := e.delivery.awaitRoom(ctx, e.encoder.Size()); err != nil {
		return err
	}
	e.push(&group{asOf: p.asOf}, p)
	return nil
}

// record emits a step that no message stands for, and has it stored promptly.
func (e *emitter) record(step checkpoint.Step) {
	e.push(&group{urgent: true}, progress{then: step})
}

// announce is record with a control event, if those are switched on.
func (e *emitter) announce(control *render.Control, step checkpoint.Step) error {
	if e.conf.ControlEvents {
		if err := e.encoder.Control(control); err != nil {
			return err
		}
	}
	e.push(&group{urgent: true, barrier: true}, progress{then: step})
	return nil
}

// drained returns a channel that is closed once all emitted so far is acked.
func (e *emitter) drained() <-chan struct{} {
	g := &group{closed: make(chan struct{})}
	e.push(g, progress{})
	return g.closed
}

// push moves the encoder's messages into g and hands it over.
func (e *emitter) push(g *group, p progress) {
	messages, size := e.encoder.Flush()
	e.metrics.countMessages(messages)
	g.size = size

	advance := func(s *checkpoint.State, from, to int) {
		if p.upTo != nil && to > from {
			p.upTo(s, &messages[to-1], to-from)
		}
		if p.then != nil && to == len(messages) {
			p.then(s)
		}
	}
	advance(e.state, 0, len(messages))
	g.entry.Advance = advance
	e.delivery.add(g, messages)
}
