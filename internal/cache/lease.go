package cache

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
)

// Lease is a checkpoint.Lease in a cache, on this process's clock. It keeps each
// write within the time that checkpoint.CacheLease allows. It is not safe for
// concurrent use.
type Lease struct {
	// Holder names this instance in logs and in status.
	Holder string

	cache  *Cache
	key    string
	length time.Duration
	store  *checkpoint.CacheLease
	lease  *checkpoint.Lease
	hold   checkpoint.Hold
}

// NewLease returns the lease on a checkpoint's key.
func NewLease(c *Cache, key string, length time.Duration) *Lease {
	host, _ := os.Hostname() // the name is unique without it
	l := &Lease{Holder: fmt.Sprintf("%s/%d/%.8s", host, os.Getpid(), rand.Text()), cache: c, key: key, length: length}
	l.store = checkpoint.NewCacheLease(c.While(l.inTime), key)
	l.lease = checkpoint.NewLease(l.store, l.Holder, length)
	return l
}

// writeBy is the context key of the time after which no write may begin. It is
// not the context's deadline, since a standby's read may take longer to say why
// it cannot connect.
type writeBy struct{}

func (l *Lease) inTime(ctx context.Context) error {
	if time.Now().Before(ctx.Value(writeBy{}).(time.Time)) {
		return nil
	}
	return l.tooSlow()
}

func (l *Lease) tooSlow() error {
	return fmt.Errorf("the cache did not answer in time for a lease of %v", l.length)
}

func (l *Lease) bound(ctx context.Context, now time.Time) (context.Context, context.CancelFunc) {
	if l.hold.HeldAt(now) {
		return context.WithDeadlineCause(context.WithValue(ctx, writeBy{}, l.hold.Until), l.hold.Until, l.tooSlow())
	}
	return context.WithCancel(context.WithValue(ctx, writeBy{}, now.Add(l.length/2)))
}

// Step is checkpoint.Lease.Step.
func (l *Lease) Step(ctx context.Context) (hold checkpoint.Hold, wake time.Time, err error) {
	now := time.Now()
	ctx, cancel := l.bound(ctx, now)
	defer cancel()
	l.hold, wake, err = l.lease.Step(ctx, now)
	if err != nil {
		err = fmt.Errorf("cannot keep the lease on the checkpoint at key %q of %s: %w", l.key, l.cache, err)
	}
	return l.hold, wake, err
}

// Release is checkpoint.Lease.Release.
func (l *Lease) Release(ctx context.Context) error {
	now := time.Now()
	ctx, cancel := l.bound(ctx, now)
	defer cancel()
	return l.lease.Release(ctx, now)
}

// Remove is the holder's Release that leaves no entry.
func (l *Lease) Remove(ctx context.Context) error {
	ctx, cancel := l.bound(ctx, time.Now())
	defer cancel()
	return l.store.Remove(ctx)
}
