package input

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/acks"
	"github.com/mongocdc/mongocdc/internal/ordering"
)

const (
	// longestHold is how long a batch is held back while no ack comes. Giving up
	// on a replay only calls for another, so a hold on one doubles with each
	// hold given up before it, until it outlasts a slow output's acks.
	longestHold       = 3 * time.Second
	mostDoublings     = 4
	holdLogEvery      = time.Minute
	longestReplayWait = time.Second
	replaysPerSecond  = 100
)

// next waits for a batch. Once disconnected is closed it waits no longer.
func (d *delivery) next(ctx context.Context, disconnected <-chan struct{}) (service.MessageBatch, service.AckFunc, error) {
	for gone := false; ; {
		items, retryIn := d.take()
		if items != nil {
			d.roomy.raise()
			batch, ack := d.dispatch(ctx, items)
			return batch, ack, nil
		}
		if gone {
			return nil, nil, service.ErrNotConnected
		}
		var retry <-chan time.Time
		if retryIn > 0 {
			retry = time.After(retryIn)
		}
		select {
		case <-d.sendable:
		case <-retry:
		case <-disconnected:
			gone = true
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

// take returns the next batch or else, if time alone may bring one, how much.
func (d *delivery) take() (items []*item, retryIn time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if d.queue.InFlight() == 0 {
		d.silentSince = now
	}
	if items, d.wait = d.queue.Take(false); d.wait != ordering.Held {
		return items, 0
	}
	if d.heldUntil.IsZero() {
		if !d.queue.Replaying() {
			d.doublings = 0
		}
		d.heldUntil = now.Add(longestHold << d.doublings)
	}
	if left := d.heldUntil.Sub(now); left > 0 {
		return nil, left
	}
	if now.Sub(d.holdLogged) >= holdLogEvery {
		d.holdLogged = now
		d.log.Warnf("A batch was held back for %v behind an unacknowledged change of the same document, and now goes out. "+
			"The newer change is sent again afterwards, so that it comes last. The output is slow, or it waits for a full batch: give its batching a shorter period", longestHold)
	}
	items, d.wait = d.queue.Take(true)
	return items, 0
}

// dispatch builds the batch and its ack function. reading ends when the
// pipeline begins to shut down.
func (d *delivery) dispatch(reading context.Context, items []*item) (service.MessageBatch, service.AckFunc) {
	batch := make(service.MessageBatch, len(items))
	for i, it := range items {
		batch[i] = it.Value.Build()
	}
	sent := acks.Track(batch)
	var once sync.Once
	return batch, func(_ context.Context, err error) error {
		once.Do(func() {
			if err == nil {
				d.resolve(items, nil)
			} else {
				d.fail(reading, items, sent.Results(err))
			}
		})
		return nil
	}
}

// fail has the messages of a failed batch sent again, or drops a rejected one.
func (d *delivery) fail(reading context.Context, items []*item, results []acks.Result) {
	for i, result := range results {
		items[i].BatchLimit = result.BatchLimit
	}
	replay := func() { d.resolve(items, slices.Repeat([]bool{true}, len(items))) }
	// Only a batch of one is ever Rejected. During shutdown, that may be no verdict on the message.
	switch result := results[0]; {
	case result.Verdict != acks.Rejected || reading.Err() != nil:
		replay()
	case d.conf.ReplayNacks:
		// It stays in flight while it waits, so that only its own document waits with it.
		time.AfterFunc(d.replayWait(items[0]), replay)
	default:
		d.log.Errorf("Dropped a rejected message, because auto_replay_nacks is false: %v", result.Err)
		d.metrics.errors.Incr(1, errorDropped)
		d.resolve(items, nil)
	}
}

// replayWait counts a rejection. In an outage every message in flight is rejected
// alone, so the longest wait grows with their number.
func (d *delivery) replayWait(it *item) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	it.Value.rejections++
	longest := max(longestReplayWait, time.Duration(d.queue.InFlight())*time.Second/replaysPerSecond)
	return min(time.Millisecond<<min(it.Value.rejections, 20), longest)
}

func (d *delivery) resolve(items []*item, failed []bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if !d.heldUntil.IsZero() && now.After(d.heldUntil) {
		d.doublings = min(d.doublings+1, mostDoublings)
	}
	d.silentSince, d.heldUntil = now, time.Time{}
	d.queue.Resolve(items, failed, func(it *item) { it.Value.entry.Ack(it.Value.index) })
	d.advance()
	d.sendable.raise()
}
