package outbox

import (
	"context"
	"crypto/rand"
	"errors"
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
)

// lease lets one dispatcher work on an outbox while the others stand by.
//
// A claim on each record would also keep two from taking the same one, but
// after a crash later records would overtake the claimed ones.
//
// No dates are compared, so no clock need be right. The holder counts its lease
// from before it asked for a renewal. Another takes over once it has itself
// watched the lease go unrenewed for that long, which ends later.
type lease struct {
	coll   *mongo.Collection
	holder string
	length time.Duration
	log    *service.Logger

	until atomic.Pointer[time.Time] // nil unless this dispatcher is the holder

	// Only keep, and beat before it, use these.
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

// keep beats until ctx ends.
func (l *lease) keep(ctx context.Context) {
	for pause(ctx, l.length/beatsPerLease) == nil {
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

// release spares the next dispatcher the wait. Call it after keep has returned.
func (l *lease) release(ctx context.Context) error {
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
