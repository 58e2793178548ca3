package checkpoint

import (
	"context"
	"errors"
	"time"
)

const (
	// beatsPerLease is how often a lease is renewed within its length. The holder
	// stops one beat early, so that what it has begun can end in time.
	beatsPerLease = 5
	// longestLook is the longest that a standby takes to notice a release.
	longestLook = 250 * time.Millisecond
)

// LeaseRecord is a lease as it is stored. No two writes store the same one.
type LeaseRecord struct {
	State LeaseState `json:"state"`
	// Holder is unique to one run of one instance.
	Holder string        `json:"holder"`
	Beat   int64         `json:"beat"`
	Length time.Duration `json:"length_ns"`
	// Renewed is by the holder's clock, in Unix seconds. It is only ever shown.
	Renewed int64 `json:"renewed"`
}

// LeaseState says what a store holds for a lease.
type LeaseState string

// The states. Only the first two are written.
const (
	LeaseHeld     LeaseState = "held"
	LeaseReleased LeaseState = "released"
	// LeaseMissing: there never was a record, or it has been evicted.
	LeaseMissing LeaseState = "missing"
	// LeaseTorn: a write is under way, or was interrupted.
	LeaseTorn LeaseState = "torn"
)

// ErrExists is the error of a write that another has come before.
var ErrExists = errors.New("another write came first")

// LeaseStore keeps the record of one lease.
type LeaseStore interface {
	Read(ctx context.Context) (LeaseRecord, error)
	// Take replaces current with next. Of all who try that for one current, at most
	// one succeeds, and the others get ErrExists.
	Take(ctx context.Context, now time.Time, current, next LeaseRecord) error
	// Renew is the holder's write, which may store a release.
	Renew(ctx context.Context, current, next LeaseRecord) error
	// Conditional reports whether Renew returns ErrExists unless current is still
	// stored. Only then is it safe after the lease has run out.
	Conditional() bool
}

// Lease lets one instance work while the others stand by. It has no goroutine or
// clock, and is not safe for concurrent use.
//
// No dates are compared, so no clock need be right. The holder counts its lease
// from before it asked for a renewal. Another takes over once it has itself
// watched the record stay the same for that long, which ends later.
type Lease struct {
	store  LeaseStore
	holder string
	length time.Duration

	beat int64
	hold Hold
	seen watch[LeaseRecord]
	// wait is how long the record that was last seen whole must stay the same.
	wait   time.Duration
	readAt time.Time
}

// Hold is an instance's standing after a Step.
type Hold struct {
	// Term counts the times that this instance has taken the lease. Another may
	// have been the holder between two terms, but not within one.
	Term int
	// Until is when this instance must have stopped working.
	Until time.Time
	// Record is the last that was read or written.
	Record LeaseRecord
}

// HeldAt reports whether the instance may work at a time.
func (h Hold) HeldAt(now time.Time) bool { return now.Before(h.Until) }

// NewLease returns a lease that is not held. holder must be unique to this run.
func NewLease(store LeaseStore, holder string, length time.Duration) *Lease {
	return &Lease{store: store, holder: holder, length: length}
}

// Step renews the lease, takes it if it is free or has lapsed, or else watches it.
// now is a monotonic time from before the call, and the next Step is due at wake.
// hold is valid beside an error too: a failed renewal does not shorten it.
func (l *Lease) Step(ctx context.Context, now time.Time) (hold Hold, wake time.Time, err error) {
	err = l.step(ctx, now)
	pause := l.length / beatsPerLease
	switch {
	case errors.Is(err, ErrExists):
		err, pause = nil, min(pause/2, longestLook)
	case err != nil:
		pause /= 2
	case !l.hold.HeldAt(now):
		pause = min(pause/2, longestLook)
	}
	return l.hold, now.Add(pause), err
}

func (l *Lease) step(ctx context.Context, now time.Time) error {
	l.seen.stamp(now)
	current, err := l.store.Read(ctx)
	if err != nil {
		return err
	}
	if current.Holder == "" && now.Sub(l.readAt) >= l.length/beatsPerLease {
		// Torn or missing records are all alike, and a renewal may have come between two.
		l.seen.stamped = false
	}
	l.readAt = now
	l.see(current)
	if l.mayRenew(now, current) {
		next := l.next(now, LeaseHeld)
		return l.wrote(now, next, l.store.Renew(ctx, current, next))
	}
	l.hold.Until = time.Time{}
	if l.seen.age(now) < l.wait {
		return nil
	}
	next := l.next(now, LeaseHeld)
	if err := l.wrote(now, next, l.store.Take(ctx, now, current, next)); err != nil {
		return err
	}
	l.hold.Term++
	return nil
}

// see keeps the wait for a record that has gone missing, whose holder may live.
func (l *Lease) see(record LeaseRecord) {
	l.hold.Record = record
	l.seen.see(record)
	switch record.State {
	case LeaseHeld:
		l.wait = record.Length
	case LeaseReleased:
		l.wait = 0
	case LeaseTorn:
		l.wait = max(l.wait, l.length)
	case LeaseMissing:
	}
}

// mayRenew lets the holder mend a missing or torn record. Once its time is up it
// waits like any other, even for its own record: that may be a late write, which
// has landed on a successor's.
func (l *Lease) mayRenew(now time.Time, current LeaseRecord) bool {
	if current.State == LeaseMissing || current.State == LeaseTorn {
		return l.hold.HeldAt(now)
	}
	return current.State == LeaseHeld && current.Holder == l.holder && (l.hold.HeldAt(now) || l.store.Conditional())
}

func (l *Lease) next(now time.Time, state LeaseState) LeaseRecord {
	l.beat++
	return LeaseRecord{State: state, Holder: l.holder, Beat: l.beat, Length: l.length, Renewed: now.Unix()}
}

func (l *Lease) wrote(now time.Time, record LeaseRecord, err error) error {
	if err == nil {
		l.see(record)
		l.hold.Until = now.Add(l.length - l.length/beatsPerLease)
	}
	return err
}

// Release gives the lease up, if it is held, which spares the next holder the
// wait. The caller must have stopped working.
func (l *Lease) Release(ctx context.Context, now time.Time) error {
	defer func() { l.hold.Until = time.Time{} }()
	if !l.hold.HeldAt(now) && !l.store.Conditional() {
		return nil
	}
	current, err := l.store.Read(ctx)
	if err != nil || !l.mayRenew(now, current) {
		return err
	}
	return l.store.Renew(ctx, current, l.next(now, LeaseReleased))
}

// watch measures how long a stored value has stayed the same. A slow read may
// return what was written after it began, so the time counts from the next stamp.
type watch[T comparable] struct {
	value   T
	stamped bool
	since   time.Time
}

func (w *watch[T]) stamp(now time.Time) {
	if !w.stamped {
		w.stamped, w.since = true, now
	}
}

func (w *watch[T]) see(value T) {
	if value != w.value {
		*w = watch[T]{value: value}
	}
}

func (w *watch[T]) age(now time.Time) time.Duration {
	if !w.stamped {
		return 0
	}
	return now.Sub(w.since)
}
