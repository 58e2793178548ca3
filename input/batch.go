package input

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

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
	if now.Before(d.notBefore) {
		return nil, d.notBefore.Sub(now)
	}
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
	var index *service.Indexer
	if len(batch) > 1 {
		index = batch.Index()
	}
	var once sync.Once
	return batch, func(_ context.Context, err error) error {
		once.Do(func() {
			failed := failures(err, index, len(items))
			// A rejection during shutdown may be no verdict on the message.
			if failed != nil && !d.conf.ReplayNacks && reading.Err() == nil {
				d.drop(failed, err)
				failed = nil
			}
			d.resolve(items, failed)
		})
		return nil
	}
}

// failures says which of n messages err rejects, or nil if there is no error. A
// message counts as accepted only if the error says so: a processor may have
// merged it into one that failed.
func failures(err error, index *service.Indexer, n int) []bool {
	if err == nil {
		return nil
	}
	all := slices.Repeat([]bool{true}, n)
	var batchErr *service.BatchError
	if index == nil || !errors.As(err, &batchErr) {
		return all
	}
	failed := slices.Clone(all)
	var named []int
	batchErr.WalkMessagesIndexedBy(index, func(i int, _ *service.Message, err error) bool {
		if failed[i] = false; err != nil {
			named = append(named, i)
		}
		return true
	})
	if len(named) == 0 {
		return all
	}
	for _, i := range named {
		failed[i] = true
	}
	return failed
}

func (d *delivery) drop(failed []bool, err error) {
	count := len(slices.DeleteFunc(failed, func(f bool) bool { return !f }))
	d.log.Errorf("Dropped %d rejected messages, because auto_replay_nacks is false: %v", count, err)
	d.metrics.errors.Incr(int64(count), errorDropped)
}

func (d *delivery) resolve(items []*item, failed []bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	now := time.Now()
	if !d.heldUntil.IsZero() && now.After(d.heldUntil) {
		d.doublings = min(d.doublings+1, mostDoublings)
	}
	d.silentSince, d.heldUntil = now, time.Time{}
	rejections := 0
	for i, rejected := range failed {
		if rejected {
			items[i].Value.rejections++
			rejections = max(rejections, items[i].Value.rejections)
		}
	}
	if rejections > 1 {
		d.notBefore = now.Add(min(time.Millisecond<<min(rejections, 20), longestReplayWait))
	}
	d.queue.Resolve(items, failed, func(it *item) { it.Value.entry.Ack(it.Value.index) })
	d.advance()
	d.sendable.raise()
}
