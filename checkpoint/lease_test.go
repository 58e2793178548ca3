package checkpoint_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

const leaseLength = 10 * time.Second

// sharedCache calls before ahead of each call, which may fail it or run another instance.
type sharedCache struct {
	entries map[string][]byte
	before  func(call, key string) error
}

func newSharedCache() *sharedCache {
	return &sharedCache{entries: map[string][]byte{}, before: func(string, string) error { return nil }}
}

func (*sharedCache) String() string { return "the cache" }

func (c *sharedCache) Get(_ context.Context, key string) ([]byte, error) {
	if err := c.before("get", key); err != nil {
		return nil, err
	}
	if value, found := c.entries[key]; found {
		return value, nil
	}
	return nil, checkpoint.ErrNotFound
}

func (c *sharedCache) Set(_ context.Context, key string, value []byte) error {
	err := c.before("set", key)
	if err == nil {
		c.entries[key] = value
	}
	return err
}

func (c *sharedCache) Add(_ context.Context, key string, value []byte) error {
	if err := c.before("add", key); err != nil {
		return err
	}
	if _, found := c.entries[key]; found {
		return checkpoint.ErrExists
	}
	c.entries[key] = value
	return nil
}

func (c *sharedCache) Delete(_ context.Context, key string) error {
	err := c.before("delete", key)
	if err == nil {
		delete(c.entries, key)
	}
	return err
}

// contender is an instance whose clock has an offset of its own.
type contender struct {
	*checkpoint.Lease
	origin time.Time
	hold   checkpoint.Hold
	wake   time.Duration
}

func newContender(c *sharedCache, name string) *contender {
	return &contender{Lease: checkpoint.NewLease(checkpoint.NewCacheLease(c, "k"), name, leaseLength), origin: time.Unix(rand.Int64N(1<<31), 0)}
}

func (c *contender) step(at time.Duration) (held bool) {
	hold, wake, _ := c.Step(context.Background(), c.origin.Add(at))
	c.hold, c.wake = hold, wake.Sub(c.origin)
	return c.holds(at)
}

func (c *contender) holds(at time.Duration) bool { return c.hold.HeldAt(c.origin.Add(at)) }

// takesOver steps alone from a time on, and returns how long it took to hold the lease.
func (c *contender) takesOver(t *testing.T, from time.Duration) time.Duration {
	t.Helper()
	at := from
	for ; !c.step(at); at = c.wake {
		require.Less(t, at-from, 4*leaseLength)
	}
	return at - from
}

func TestALeaseIsHandedOverAtOnceAndLapsesAfterItsLength(t *testing.T) {
	cache := newSharedCache()
	a, b := newContender(cache, "a"), newContender(cache, "b")
	require.True(t, a.step(0))
	require.False(t, b.step(0))
	require.Equal(t, "a", b.hold.Record.Holder)
	require.NoError(t, a.Release(t.Context(), a.origin))
	require.Zero(t, b.takesOver(t, time.Second))

	require.False(t, b.holds(time.Second+leaseLength*9/10), "a holder stops early")
	require.InDelta(t, leaseLength+time.Second/2, a.takesOver(t, time.Second), float64(time.Second/2))
	require.Equal(t, 2, a.hold.Term)
	require.Equal(t, []string{"k_lease"}, slices.Collect(maps.Keys(cache.entries)))
}

func TestAnEvictedOrTornLeaseStaysWithItsHolder(t *testing.T) {
	for name, damage := range map[string]func(map[string][]byte){
		"evicted": func(entries map[string][]byte) { clear(entries) },
		"torn":    func(entries map[string][]byte) { entries["k_lease"] = nil },
	} {
		cache := newSharedCache()
		a, b := newContender(cache, "a"), newContender(cache, "b")
		for at := time.Duration(0); at < 3*leaseLength; at = a.wake {
			require.True(t, a.step(at), name)
			require.False(t, b.step(at), name)
			damage(cache.entries)
			require.False(t, b.step(at+time.Second), name)
		}
		require.Equal(t, 1, a.hold.Term, name)
		require.Greater(t, b.takesOver(t, 3*leaseLength), leaseLength*8/10, name)
	}
}

func TestAClaimThatACrashLeftLapses(t *testing.T) {
	for _, claim := range []string{"", `{"holder":"dead"}`} {
		cache := newSharedCache()
		cache.entries["k_lease_claim"] = []byte(claim)
		require.Greater(t, newContender(cache, "a").takesOver(t, 0), leaseLength)
		require.NotContains(t, cache.entries, "k_lease_claim")
	}
}

// Any call may fail, and other instances may run between any two.
func TestNoTwoInstancesHoldTheLease(t *testing.T) {
	terms := 0
	for seed := range uint64(400) {
		random, cache := rand.New(rand.NewPCG(seed, 0)), newSharedCache()
		all, stepping, born := make([]*contender, 3), map[int]bool{}, 0
		var now time.Duration
		act := func() {
			i := random.IntN(len(all))
			if stepping[i] {
				return
			}
			stepping[i] = true
			defer delete(stepping, i)
			switch c, luck := all[i], random.IntN(60); {
			case c == nil || luck == 0:
				born++
				all[i] = newContender(cache, fmt.Sprint(born))
			case luck < 4:
				c.hold = checkpoint.Hold{}
				_ = c.Release(t.Context(), c.origin.Add(now)) // it may fail
			case now >= c.wake:
				before := c.hold.Term
				c.step(now)
				terms += max(0, c.hold.Term-before)
			}
			holders := slices.DeleteFunc(slices.Clone(all), func(c *contender) bool { return c == nil || !c.holds(now) })
			require.LessOrEqual(t, len(holders), 1, "seed %d", seed)
		}
		cache.before = func(call, key string) error {
			if random.IntN(2) == 0 {
				act()
			}
			if random.IntN(15) > 0 {
				return nil
			}
			if call == "set" && random.IntN(2) == 0 {
				cache.entries[key] = nil
			}
			return errors.New("injected")
		}
		for range 500 {
			now += time.Duration(random.IntN(600)) * time.Millisecond
			act()
		}
	}
	require.Greater(t, terms, 1000)
}

func TestAReplayCoversEveryRequest(t *testing.T) {
	const early, middle, late cdc.Position = "82000000010000000100", "82000000020000000100", "82000000030000000100"
	ctx, cache := t.Context(), newSharedCache()
	replay := checkpoint.NewReplay(cache, "k")
	cache.entries["k_replay"] = []byte(`{"fr`)
	require.NoError(t, replay.Request(ctx, middle))
	require.NoError(t, replay.Request(ctx, late))
	require.ErrorIs(t, replay.Request(ctx, early), checkpoint.ErrExists)
	pending, err := replay.Pending(ctx)
	require.NoError(t, err)
	require.Equal(t, middle, pending)
	require.NoError(t, replay.Clear(ctx))
	require.Empty(t, cache.entries)
}
