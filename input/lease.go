package input

import (
	"context"
	"errors"
	"fmt"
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

var errTermOver = errors.New("this instance no longer holds the lease")

// term is one unbroken hold of the lease.
type term struct {
	// ctx ends with the term. Its timer may fire late, so work asks check.
	ctx   context.Context
	end   context.CancelFunc
	until atomic.Pointer[time.Time] // nil with the lease off
	// replays has an item once a request for a replay has been seen.
	replays chan struct{}
	// stored is the position of the last checkpoint. Every unanswered message is newer.
	stored atomic.Pointer[cdc.Position]
}

func newTerm() *term {
	t := &term{replays: make(chan struct{}, 1)}
	t.ctx, t.end = context.WithCancel(context.Background())
	return t
}

func (t *term) check(context.Context) error {
	if until := t.until.Load(); until != nil && !time.Now().Before(*until) {
		t.end()
	}
	if t.ctx.Err() != nil {
		return errTermOver
	}
	return nil
}

// lease turns the steps of the lease into terms, logs and metrics.
type lease struct {
	conf     config.Checkpoint
	lease    *cache.Lease
	replay   checkpoint.Replay
	log      *service.Logger
	metrics  *metrics
	outcomes *outcomes
	// terms has the latest term, until it is taken.
	terms chan *term

	// Only the goroutine of keep uses these.
	term    *term // nil while standing by
	number  int
	expiry  *time.Timer
	waitsOn string // the holder that the log last named

	mu sync.Mutex
	// late is the position to ask for a replay from, or NoPosition.
	late cdc.Position
}

// keep takes, renews or watches the lease until ctx ends.
func (l *lease) keep(ctx context.Context) {
	if l.conf.Lease == 0 {
		l.metrics.leaseHeld.Set(1)
		l.terms <- newTerm()
		return
	}
	for {
		// A step that is cut short could leave its claim, or an unknown holder.
		step, cancel := withGrace(ctx, time.Second)
		asked := l.askForReplay(step)
		hold, wake, err := l.lease.Step(step)
		if errors.Is(asked, checkpoint.ErrExists) {
			asked = nil
		}
		l.follow(hold, err)
		if err == nil && asked != nil {
			l.log.Errorf("Cannot ask for a replay of what may have arrived late: %v", asked)
		}
		if err == nil && l.term != nil {
			l.lookForReplay(step, hold.Until)
		}
		cancel()
		select {
		case <-time.After(time.Until(wake)):
		case <-ctx.Done():
			return
		}
	}
}

// withGrace returns a context that ends some time after ctx.
func withGrace(ctx context.Context, grace time.Duration) (context.Context, context.CancelFunc) {
	longer, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	return longer, func() { stop(); cancel() }
}

func (l *lease) follow(hold checkpoint.Hold, err error) {
	held := hold.HeldAt(time.Now())
	if l.term != nil {
		inTime := l.term.check(l.term.ctx) == nil
		if inTime && held && hold.Term == l.number {
			l.extend(hold.Until, err)
			return
		}
		l.stepDown(inTime)
	}
	switch {
	case held:
		l.begin(hold)
	case err != nil:
		l.waitsOn = ""
		l.metrics.showIdle()
		l.metrics.errors.Incr(1, string(engine.ConnectError))
		l.outcomes.announce(fmt.Errorf("%w; nothing is delivered without it", err))
	default:
		l.standBy(hold.Record)
	}
}

func (l *lease) begin(hold checkpoint.Hold) {
	l.term, l.number, l.waitsOn = newTerm(), hold.Term, ""
	l.term.until.Store(&hold.Until)
	l.expiry = time.AfterFunc(time.Until(hold.Until), l.term.end)
	l.metrics.leaseHeld.Set(1)
	l.log.Infof("Took the lease on %s, as %s", l.conf.Where(), l.lease.Holder)
	replace(l.terms, l.term)
}

func (l *lease) extend(until time.Time, err error) {
	if err != nil {
		l.metrics.errors.Incr(1, string(engine.CheckpointError))
		l.log.Errorf("%v; delivery stops in %v unless it is renewed", err, time.Until(until).Round(100*time.Millisecond))
		return
	}
	l.term.until.Store(&until)
	l.expiry.Reset(time.Until(until))
}

// stepDown ends the term. If it had time left, another instance has been working
// beside this one, as after an eviction of the lease.
func (l *lease) stepDown(overlapped bool) {
	l.term.end()
	l.expiry.Stop()
	cause := "it was not renewed in time"
	if overlapped {
		cause = "another instance has taken it. Use a cache that neither expires nor evicts entries"
		l.noteLate(l.term)
	}
	l.term = nil
	l.metrics.leaseHeld.Set(0)
	l.log.Warnf("Lost the lease on %s, and stopped sending: %s", l.conf.Where(), cause)
}

func (l *lease) standBy(record checkpoint.LeaseRecord) {
	l.metrics.showStandby()
	// A record that names no holder is mostly a moment of a hand-over or a renewal.
	who := "another instance"
	if record.State == checkpoint.LeaseHeld {
		who = record.Holder
	} else if l.waitsOn != "" {
		return
	}
	if who == l.waitsOn {
		return
	}
	l.waitsOn = who
	l.log.Infof("Standing by: the lease on %s is held by %s. This instance, %s, takes over once that has stopped, or has been silent for %v",
		l.conf.Where(), who, l.lease.Holder, max(record.Length, l.conf.Lease))
	l.outcomes.announce(nil)
}

// noteLate records that messages of a term may have arrived after a successor's.
func (l *lease) noteLate(t *term) {
	if from := t.stored.Load(); from != nil {
		l.noteLateFrom(*from)
	}
}

func (l *lease) noteLateFrom(from cdc.Position) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.late == cdc.NoPosition || from < l.late {
		l.late = from
	}
}

func (l *lease) askForReplay(ctx context.Context) error {
	l.mu.Lock()
	from := l.late
	l.late = cdc.NoPosition
	l.mu.Unlock()
	if from == cdc.NoPosition {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, l.conf.Lease/2)
	defer cancel()
	if err := l.replay.Request(ctx, from); err != nil {
		l.noteLateFrom(from)
		return err
	}
	l.log.Warnf("Messages of this instance may have arrived after it lost the lease, so the holder is asked to replay from %s", from.Time().Format(time.RFC3339))
	return nil
}

// lookForReplay leaves a failure to the next renewal to report.
func (l *lease) lookForReplay(ctx context.Context, until time.Time) {
	ctx, cancel := context.WithTimeout(ctx, time.Until(until)/2)
	defer cancel()
	if from, _ := l.replay.Pending(ctx); from != cdc.NoPosition {
		replace(l.term.replays, struct{}{})
	}
}

// close follows keep and the last loop. Unless the output has answered every
// batch, the lease is left to lapse, which gives those time to land.
func (l *lease) close(ctx context.Context, drained bool) {
	if l.conf.Lease == 0 {
		return
	}
	if err := l.askForReplay(ctx); err != nil {
		l.log.Errorf("Messages of this instance may have arrived after it lost the lease, and the holder cannot be told: %v. Stop it and run: mongocdc checkpoint rewind --to %s",
			err, l.late.Time().Format(time.RFC3339))
	}
	if l.term == nil {
		return
	}
	l.term.end()
	l.expiry.Stop()
	if !drained {
		l.log.Warnf("The output has not answered every batch, so the next instance waits %v for the lease", l.conf.Lease)
	} else if err := l.lease.Release(ctx); err != nil {
		l.log.Warnf("Cannot release the lease on %s, so the next instance waits %v for it: %v", l.conf.Where(), l.conf.Lease, err)
	}
}
