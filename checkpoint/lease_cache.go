package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"time"
)

// SharedCache is a Cache that can settle a race between instances.
type SharedCache interface {
	Cache
	// Add is an atomic Set of a key that has no value. Otherwise it returns ErrExists.
	Add(ctx context.Context, key string, value []byte) error
}

// CacheLease is the LeaseStore beside a checkpoint.
//
// A cache cannot compare and set. So whoever would take the lease first adds a
// claim, which only one can, then checks the record, writes it, and deletes the
// claim. The caller must let no write of a Step begin later than half a lease
// after the Step did or, as the holder, after Hold.Until.
type CacheLease struct {
	cache         SharedCache
	key, claimKey string

	// claimed is set while a claim of this instance may be stored.
	claimed   bool
	claim     watch[string]
	nextClaim time.Time
}

// NewCacheLease returns the store of the lease on a checkpoint's key.
func NewCacheLease(cache SharedCache, key string) *CacheLease {
	return &CacheLease{cache: cache, key: key + "_lease", claimKey: key + "_lease_claim"}
}

// Conditional is false: see LeaseStore.
func (*CacheLease) Conditional() bool { return false }

// Read returns the record.
func (c *CacheLease) Read(ctx context.Context) (LeaseRecord, error) {
	stored, err := c.cache.Get(ctx, c.key)
	if errors.Is(err, ErrNotFound) {
		return LeaseRecord{State: LeaseMissing}, nil
	}
	if err != nil {
		return LeaseRecord{}, err
	}
	var record LeaseRecord
	if json.Unmarshal(stored, &record) != nil || record.State != LeaseHeld && record.State != LeaseReleased {
		return LeaseRecord{State: LeaseTorn}, nil
	}
	return record, nil
}

// Take replaces current with next, under a claim.
func (c *CacheLease) Take(ctx context.Context, now time.Time, current, next LeaseRecord) error {
	if now.Before(c.nextClaim) {
		return ErrExists
	}
	err := c.cache.Add(ctx, c.claimKey, next.encode())
	if errors.Is(err, ErrExists) {
		return c.watchClaim(ctx, now, next.Length)
	}
	if err != nil {
		return err
	}
	c.claimed, c.claim = true, watch[string]{}
	defer c.deleteClaim(ctx)
	stored, err := c.Read(ctx)
	if err != nil {
		return err
	}
	if stored != current {
		return ErrExists
	}
	return c.cache.Set(ctx, c.key, next.encode())
}

// watchClaim deletes a claim that has outlived a lease, since its owner has died.
// A second standby may be about to do the same, and would delete a new claim, so
// none is made until that Step is over.
func (c *CacheLease) watchClaim(ctx context.Context, now time.Time, length time.Duration) error {
	c.claim.stamp(now)
	stored, err := c.cache.Get(ctx, c.claimKey)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	c.claim.see("claim " + string(stored)) // a torn one differs from none
	if c.claim.age(now) < length {
		return ErrExists
	}
	c.claim, c.nextClaim = watch[string]{}, now.Add(length/2)
	if err := c.cache.Delete(ctx, c.claimKey); err != nil {
		return err
	}
	return ErrExists
}

// deleteClaim may fail. A claim that stays only delays the next takeover.
func (c *CacheLease) deleteClaim(ctx context.Context) {
	c.claimed = c.cache.Delete(ctx, c.claimKey) != nil
}

// Renew writes next. A release also clears any claim that a crash has left.
func (c *CacheLease) Renew(ctx context.Context, _, next LeaseRecord) error {
	if c.claimed || next.State == LeaseReleased {
		c.deleteClaim(ctx)
	}
	return c.cache.Set(ctx, c.key, next.encode())
}

// Remove is the holder's release that leaves no entry.
func (c *CacheLease) Remove(ctx context.Context) error {
	if err := c.cache.Delete(ctx, c.claimKey); err != nil {
		return err
	}
	return c.cache.Delete(ctx, c.key)
}

func (r LeaseRecord) encode() []byte {
	stored, _ := json.Marshal(r) // it holds nothing that JSON cannot
	return stored
}
