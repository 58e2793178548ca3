package input

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/cache"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

const (
	// loadRetry is the wait after a checkpoint could not be read.
	loadRetry = time.Second
	// longestDrain bounds the wait for acks before a replay. An output that waits
	// for a full batch gives none until it gets more.
	longestDrain = 30 * time.Second
)

// runner runs one loop at a time, and only within a term of the lease. It holds
// what outlives a loop.
type runner struct {
	conf     *config.Config
	log      *service.Logger
	metrics  *metrics
	outcomes *outcomes
	lease    *lease
	result   *result
	// Each has a write queue of its own, which keeps its order from term to term.
	checkpoints, keys *cache.Cache

	// loops has the latest loop, until ReadBatch takes it.
	loops chan *loop
	// unanswered counts the batches that ReadBatch has given. offered is 1 until its
	// next call: at a shutdown Benthos drops, unanswered, the batch that it still holds.
	unanswered, offered atomic.Int64
	// finished is closed once an engine has ended by itself, as stop_when asks.
	finished chan struct{}
}

func newRunner(conf *config.Config, resources *service.Resources) *runner {
	c := conf.Checkpoint
	newCache := func() *cache.Cache { return cache.New(resources, c.Cache, c.WriteTimeout) }
	r := &runner{
		conf: conf, log: resources.Logger(), metrics: newMetrics(resources.Metrics()),
		outcomes:    &outcomes{log: resources.Logger(), latest: make(chan error, 1)},
		checkpoints: newCache(), keys: newCache(), loops: make(chan *loop, 1), finished: make(chan struct{}),
		result: newResult(&conf.Engine, resources),
	}
	r.lease = &lease{
		conf: c, log: r.log, metrics: r.metrics, outcomes: r.outcomes, terms: make(chan *term, 1),
		lease: cache.NewLease(newCache(), c.Key, c.Lease), replay: checkpoint.NewReplay(newCache(), c.Key),
	}
	return r
}

// run works until stop ends, and then stores what is acked and hands the lease
// over, unless abort ends first.
func (r *runner) run(stop, abort context.Context) (err error) {
	r.result.warnIfUnwatched()
	renewing, stopRenewing := context.WithCancel(abort)
	var renewals sync.WaitGroup
	renewals.Go(func() { r.lease.keep(renewing) })
	for stop.Err() == nil {
		select {
		case t := <-r.lease.terms:
			err = r.serve(stop, abort, t)
		case <-stop.Done():
		}
	}
	select {
	case <-r.finished:
	default:
		r.result.interrupt()
	}
	stopRenewing()
	renewals.Wait()
	r.lease.close(abort, r.unanswered.Load() <= r.offered.Load())
	return err
}

// serve reads the checkpoint once for a term, and again only for a replay. In
// between the state in memory counts, so a cache that loses its entry cannot turn
// a reconnect into a fresh start.
func (r *runner) serve(stop, abort context.Context, t *term) error {
	working, cancel := context.WithCancel(t.ctx)
	defer cancel()
	defer context.AfterFunc(stop, cancel)()
	for working.Err() == nil {
		l, err := r.startLoop(working, t)
		if err != nil {
			if working.Err() == nil {
				r.metrics.errors.Incr(1, string(engine.ConnectError))
				r.metrics.showIdle()
				r.outcomes.announce(err)
			}
			pause(working, loadRetry)
			continue
		}
		replace(r.loops, l)
		replay := r.await(working, l)
		if l.hasEnded() {
			// A result is not whole while a late message may lie on top of it.
			if from, err := l.replay.Pending(working); l.err == nil && (err != nil || from != cdc.NoPosition) {
				continue
			}
			r.result.finish(l.err)
			close(r.finished)
			<-stop.Done()
			return l.err
		}
		if err := l.close(abort, replay); stop.Err() != nil {
			return err
		}
		if replay {
			r.drain(working)
		}
	}
	return nil
}

// await returns when a loop has ended or has to, and says whether for a replay.
func (r *runner) await(ctx context.Context, l *loop) (replay bool) {
	for {
		select {
		case <-l.term.replays:
			// The request that the loop began with is there until its first checkpoint.
			if !l.replaying.Load() {
				if from, _ := l.replay.Pending(ctx); from != cdc.NoPosition {
					return true
				}
			}
		case <-l.done:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

// answering follows a batch's ack. Any answer after its term, a timeout too, may
// be to a write that has landed on top of a successor's.
func (r *runner) answering(t *term, ack service.AckFunc) service.AckFunc {
	r.unanswered.Add(1)
	r.offered.Store(1)
	answered := sync.OnceFunc(func() {
		if t.check(t.ctx) != nil {
			r.lease.noteLate(t)
		}
		r.unanswered.Add(-1)
	})
	return func(ctx context.Context, err error) error {
		defer answered()
		return ack(ctx, err)
	}
}

// drain waits for the batches of the last loop, which the next cannot keep in order.
func (r *runner) drain(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, longestDrain)
	defer cancel()
	for r.unanswered.Load() > 0 && ctx.Err() == nil {
		pause(ctx, 10*time.Millisecond)
	}
}

// replace puts a value in a channel of one, in place of any that is not yet taken.
// The caller must be the only sender.
func replace[T any](latest chan T, value T) {
	select {
	case <-latest:
	default:
	}
	latest <- value
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
