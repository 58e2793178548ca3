package outbox

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/checkpoint"
)

const (
	leaseSuffix = "_lease"
	renewalPoll = 10 * time.Millisecond
)

// lease lets one dispatcher work on an outbox while the others stand by.
//
// A claim on each record would also keep two from taking the same one, but
// after a crash later records would overtake the claimed ones.
//
// The lease has its own connections, which may work while those of the records
// hang. So it is not renewed while a round trip has lasted longer than length.
type lease struct {
	coll   *mongo.Collection
	length time.Duration
	log    *service.Logger

	until atomic.Pointer[time.Time] // nil unless this dispatcher is the holder
	// term changes whenever another dispatcher may have been the holder.
	term      atomic.Int64
	busySince atomic.Pointer[time.Time] // nil unless a round trip is under way

	stopRenewing func() // nil unless started; returns once renew has

	// Only beat uses these.
	lease *checkpoint.Lease
	last  checkpoint.Hold
}

func newLease(coll *mongo.Collection, length time.Duration, log *service.Logger) *lease {
	return &lease{coll: coll, length: length, log: log, lease: checkpoint.NewLease(leaseStore{coll}, rand.Text(), length)}
}

func (l *lease) held() bool {
	until := l.until.Load()
	return until != nil && time.Now().Before(*until)
}

// heldSince reports whether the lease is held, and no other dispatcher has had it
// since term. If a slow round trip has let it run out, that waits for a renewal.
func (l *lease) heldSince(ctx context.Context, term int64) bool {
	for !l.held() && l.term.Load() == term {
		if pause(ctx, renewalPoll) != nil {
			return false
		}
	}
	return l.term.Load() == term
}

// busy marks round trips for the records, until done is called.
func (l *lease) busy() (done func()) {
	l.busySince.Store(new(time.Now()))
	return func() { l.busySince.Store(nil) }
}

// start takes the lease or begins to watch it, and goes on until stop.
func (l *lease) start(ctx context.Context) error {
	wake, err := l.beat(ctx)
	if err != nil {
		return fmt.Errorf("take the lease in %s: %w", l.coll.Name(), err)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() { l.renew(ctx, wake) })
	l.stopRenewing = func() { cancel(); renewing.Wait() }
	return nil
}

// renew beats until ctx ends.
func (l *lease) renew(ctx context.Context, wake time.Time) {
	var reported *time.Time
	for pause(ctx, time.Until(wake)) == nil {
		if since := l.busySince.Load(); since != nil && time.Since(*since) > l.length {
			if since != reported {
				l.log.Warnf("MongoDB has not answered a read or write of outbox records for %s. "+
					"The lease in %s is not renewed until it does, so that another dispatcher can take over", l.length, l.coll.Name())
			}
			reported, wake = since, time.Now().Add(renewalPoll)
			continue
		}
		var err error
		if wake, err = l.beat(ctx); err != nil && ctx.Err() == nil {
			l.log.Errorf("Cannot renew the lease in %s, without which nothing is dispatched: %v", l.coll.Name(), err)
		}
	}
}

// beat renews the lease, takes it if it is free or has lapsed, or else watches it.
func (l *lease) beat(ctx context.Context) (wake time.Time, err error) {
	ctx, cancel := context.WithTimeout(ctx, l.length)
	defer cancel()
	hold, wake, err := l.lease.Step(ctx, time.Now())
	if err != nil {
		return wake, err
	}
	last := l.last
	l.last = hold
	if hold.Until.IsZero() {
		l.until.Store(nil)
		l.term.Add(1)
		if other := hold.Record; other.State == checkpoint.LeaseHeld && other.Holder != last.Record.Holder {
			l.log.Infof("Standing by: another dispatcher has the lease in %s, which lapses %s after it stops", l.coll.Name(), other.Length)
		}
		return wake, nil
	}
	if hold.Term != last.Term {
		l.term.Add(1)
	}
	if l.until.Swap(&hold.Until) == nil {
		l.log.Infof("Took the lease in %s: dispatching", l.coll.Name())
	}
	return wake, nil
}

// stop gives the lease up, which spares the next dispatcher the wait.
func (l *lease) stop(ctx context.Context) error {
	if l.stopRenewing == nil {
		return nil
	}
	l.stopRenewing()
	l.stopRenewing = nil
	l.until.Store(nil)
	ctx, cancel := context.WithTimeout(ctx, l.length)
	defer cancel()
	return l.lease.Release(ctx, time.Now())
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
