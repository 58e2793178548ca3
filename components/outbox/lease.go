package outbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

const (
	leaseSuffix = "_lease"
	leaseID     = "dispatcher"
	// beatsPerLease is how often a lease is renewed, or looked at, within its length.
	beatsPerLease = 5
	renewalPoll   = 10 * time.Millisecond
)

// lease lets one dispatcher work on an outbox while the others stand by.
//
// A claim on each record would also keep two from taking the same one, but
// after a crash later records would overtake the claimed ones.
//
// No dates are compared, so no clock need be right. The holder counts its lease
// from before it asked for a renewal. Another takes over once it has itself
// watched the lease go unrenewed for that long, which ends later.
//
// The lease has its own connections, which may work while those of the records
// hang. So it is not renewed while a round trip has lasted longer than length.
type lease struct {
	coll   *mongo.Collection
	holder string
	length time.Duration
	log    *service.Logger

	until atomic.Pointer[time.Time] // nil unless this dispatcher is the holder
	// term changes whenever another dispatcher may have been the holder.
	term      atomic.Int64
	busySince atomic.Pointer[time.Time] // nil unless a round trip is under way

	stopRenewing func() // nil unless started; returns once renew has

	// Only beat uses these.
	seen   leaseRecord
	seenAt time.Time
}

type leaseRecord struct {
	ID       string `bson:"_id"`
	Holder   string `bson:"holder"`
	Beat     int64  `bson:"beat"`
	LengthMS int64  `bson:"lengthMs"`
}

func newLease(coll *mongo.Collection, length time.Duration, log *service.Logger) *lease {
	return &lease{coll: coll, holder: rand.Text(), length: length, log: log}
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
	if err := l.beat(ctx); err != nil {
		return fmt.Errorf("take the lease in %s: %w", l.coll.Name(), err)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() { l.renew(ctx) })
	l.stopRenewing = func() { cancel(); renewing.Wait() }
	return nil
}

// renew beats until ctx ends.
func (l *lease) renew(ctx context.Context) {
	var reported *time.Time
	for pause(ctx, l.length/beatsPerLease) == nil {
		if since := l.busySince.Load(); since != nil && time.Since(*since) > l.length {
			if since != reported {
				l.log.Warnf("MongoDB has not answered a read or write of outbox records for %s. "+
					"The lease in %s is not renewed until it does, so that another dispatcher can take over", l.length, l.coll.Name())
			}
			reported = since
			continue
		}
		if err := l.beat(ctx); err != nil && ctx.Err() == nil {
			l.log.Errorf("Cannot renew the lease in %s, without which nothing is dispatched: %v", l.coll.Name(), err)
		}
	}
}

// beat renews the lease, takes it if it is free or has lapsed, or else watches it.
func (l *lease) beat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, l.length)
	defer cancel()
	until := time.Now().Add(l.length)

	var current leaseRecord
	err := l.coll.FindOne(ctx, bson.M{"_id": leaseID}).Decode(&current)
	free := errors.Is(err, mongo.ErrNoDocuments)
	if err != nil && !free {
		return err
	}
	if !free && current.Holder != l.holder && !l.lapsed(current) {
		l.until.Store(nil)
		l.term.Add(1)
		return nil
	}

	next := leaseRecord{ID: leaseID, Holder: l.holder, Beat: current.Beat + 1, LengthMS: l.length.Milliseconds()}
	if free {
		_, err = l.coll.InsertOne(ctx, next)
	} else {
		err = l.coll.FindOneAndReplace(ctx, current, next).Err()
	}
	if mongo.IsDuplicateKeyError(err) || errors.Is(err, mongo.ErrNoDocuments) {
		return nil // another write came first; the next beat sees whose
	}
	if err != nil {
		return err
	}
	if current.Holder != l.holder {
		l.term.Add(1)
	}
	if l.until.Swap(&until) == nil {
		l.log.Infof("Took the lease in %s: dispatching", l.coll.Name())
	}
	return nil
}

func (l *lease) lapsed(current leaseRecord) bool {
	length := time.Duration(current.LengthMS) * time.Millisecond
	if current.Holder != l.seen.Holder {
		l.log.Infof("Standing by: another dispatcher has the lease in %s, which lapses %s after it stops", l.coll.Name(), length)
	}
	if current != l.seen {
		l.seen, l.seenAt = current, time.Now()
	}
	return time.Since(l.seenAt) >= length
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
	_, err := l.coll.DeleteOne(ctx, bson.M{"_id": leaseID, "holder": l.holder})
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
