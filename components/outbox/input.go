package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/acks"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/lint"
	"github.com/mongocdc/mongocdc/internal/store"
)

func init() {
	service.MustRegisterBatchInput(componentName, lint.With("mongodb_outbox_input", inputSpec(), store.Checking(parseInput)), newDispatcher)
}

// dispatcher is the input. It has one batch in flight, so that no record is out
// twice at once, or beside another with its ordering key.
type dispatcher struct {
	conf  inputConfig
	store *store.Store
	log   *service.Logger

	// Set by the first Connect that reaches the server.
	queue *queue
	lease *lease

	// idle holds one item unless a batch is in flight: the outcomes that could
	// not be stored yet. Whoever takes the item may use queue.
	idle chan []outcome
}

func newDispatcher(conf *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
	d := dispatcher{log: res.Logger(), idle: make(chan []outcome, 1)}
	var err error
	if d.conf, err = parseInput(conf); err != nil {
		return nil, err
	}
	if d.store, err = store.NewWriter(conf, res, leaseSuffix); err != nil {
		return nil, err
	}
	d.idle <- nil
	return &d, nil
}

func (d *dispatcher) Connect(ctx context.Context) error {
	coll, err := openIndexed(ctx, d.store)
	if err != nil {
		return err
	}
	if d.queue == nil {
		d.queue = &queue{coll: coll, batchSize: d.conf.batchSize, backoff: d.conf.backoff, limit: 1}
		d.lease = newLease(store.Sibling(coll, leaseSuffix), d.conf.lease, d.log)
	}
	return d.lease.start(ctx)
}

func (d *dispatcher) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	var unsettled []outcome
	select {
	case unsettled = <-d.idle:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	if len(unsettled) > 0 {
		if err := d.settle(ctx, unsettled); err != nil {
			d.idle <- unsettled
			return nil, nil, d.reconnect(ctx, err)
		}
	}
	batch, records, err := d.await(ctx)
	if err != nil {
		d.idle <- nil
		return nil, nil, d.reconnect(ctx, err)
	}
	sent := acks.Track(batch)
	// The lease is kept meanwhile: the output may yet deliver the batch, after a successor's later ones.
	slowAfter := 2 * d.conf.lease
	slow := time.AfterFunc(slowAfter, func() {
		d.log.Warnf("Nothing is dispatched: for %s the output has neither taken nor rejected the batch that starts with %s", slowAfter, nameOf(records[0]))
	})
	return batch, func(ctx context.Context, answer error) error {
		slow.Stop()
		outcomes := make([]outcome, len(records))
		for i, result := range sent.Results(answer) {
			outcomes[i] = d.outcome(records[i], result)
		}
		if err := d.settle(ctx, outcomes); err != nil {
			d.idle <- outcomes
			return fmt.Errorf("%w; it is tried again", err)
		}
		d.idle <- nil
		return nil
	}, nil
}

func (d *dispatcher) settle(ctx context.Context, outcomes []outcome) error {
	defer d.lease.busy()()
	if err := d.queue.settle(ctx, outcomes); err != nil {
		return fmt.Errorf("mark the batch that starts with %s: %w", nameOf(outcomes[0].stored), err)
	}
	return nil
}

// reconnect has Benthos call Connect, which restores the indexes of a dropped
// collection and shows an unreachable server in /ready. Meanwhile the lease is
// free for a dispatcher that may fare better.
func (d *dispatcher) reconnect(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	d.log.Errorf("Cannot dispatch from %s: %v", d.queue.coll.Name(), cause)
	_ = d.lease.stop(ctx) // if it cannot be given up, it lapses
	if err := pause(ctx, d.conf.pollInterval); err != nil {
		return err
	}
	return service.ErrNotConnected
}

// await returns the next batch and its records, once there is one and the lease is held.
func (d *dispatcher) await(ctx context.Context) (service.MessageBatch, []bson.Raw, error) {
	for {
		term := d.lease.term.Load()
		batch, records, err := d.read(ctx)
		if errors.Is(err, errIdle) {
			err = pause(ctx, d.conf.pollInterval)
		}
		if err != nil || len(batch) > 0 && d.lease.heldSince(ctx, term) {
			return batch, records, err
		}
	}
}

// read returns an empty batch if all that it read was postponed or unreadable.
func (d *dispatcher) read(ctx context.Context) (service.MessageBatch, []bson.Raw, error) {
	if !d.lease.held() {
		return nil, nil, errIdle
	}
	defer d.lease.busy()()
	records, err := d.queue.next(ctx)
	if err != nil {
		return nil, nil, err
	}
	return d.messages(ctx, records)
}

// messages makes a batch of the first records, and returns those that it holds.
// One that cannot be read counts as rejected.
func (d *dispatcher) messages(ctx context.Context, records []bson.Raw) (batch service.MessageBatch, held []bson.Raw, err error) {
	var unreadable []outcome
	size := 0
	for _, stored := range records {
		msg, err := readMessage(ctx, d.queue.coll, stored)
		if errors.Is(err, errUnreadable) || errors.Is(err, store.ErrPartMissing) {
			unreadable = append(unreadable, d.outcome(stored, cdc.Result{Verdict: cdc.Rejected, Err: err}))
			continue
		}
		if err != nil {
			return nil, nil, fmt.Errorf("read %s: %w", nameOf(stored), err)
		}
		batch, held = append(batch, msg), append(held, stored)
		payload, _ := msg.AsBytes()
		if size += len(payload); size > store.MaxInline {
			break
		}
	}
	return batch, held, d.queue.settle(ctx, unreadable)
}

// outcome logs a rejection.
func (d *dispatcher) outcome(stored bson.Raw, result cdc.Result) outcome {
	o := outcome{stored, result}
	if o.Verdict == cdc.Rejected {
		attempt := o.attempts() + 1
		d.log.Errorf("Cannot dispatch %s (attempt %d). It waits for %s, and so do later records with its %s: %v",
			nameOf(stored), attempt, d.conf.backoff.after(attempt), keyOrderingKey, o.Err)
	}
	return o
}

func (d *dispatcher) Close(ctx context.Context) error {
	var err error
	if d.lease != nil {
		err = d.lease.stop(ctx)
	}
	return errors.Join(err, d.store.Close(ctx))
}
