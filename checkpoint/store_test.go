package checkpoint

import (
	"context"
	"errors"
	"maps"
	"sync"
	"testing"
	"time"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/config"
)

// tearingCache writes as the file cache does, and keeps what a crash at each
// moment would have left.
type tearingCache struct {
	service.Cache
	beforeSet func(key string) error

	mu      sync.Mutex
	entries map[string][]byte
	moments []map[string][]byte
}

func (c *tearingCache) Get(_ context.Context, key string) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if value, ok := c.entries[key]; ok {
		return value, nil
	}
	return nil, service.ErrKeyNotFound
}

func (c *tearingCache) Set(_ context.Context, key string, value []byte, _ *time.Duration) error {
	write := func(value []byte) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.entries[key] = value
		c.moments = append(c.moments, maps.Clone(c.entries))
	}
	write(nil)
	if c.beforeSet != nil {
		if err := c.beforeSet(key); err != nil {
			return err
		}
	}
	write(value[:len(value)/2])
	write(value)
	return nil
}

func (c *tearingCache) Close(context.Context) error { return nil }

func storeOn(t *testing.T, entries map[string][]byte) (*Store, *tearingCache) {
	t.Helper()
	cache := &tearingCache{entries: entries}
	require.NoError(t, service.RegisterCache("tearing", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.Cache, error) { return cache, nil }))
	builder := service.NewResourceBuilder()
	require.NoError(t, builder.AddCacheYAML("{label: positions, tearing: {}}"))
	resources, closeResources, err := builder.Build()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, closeResources(context.Background())) })
	return NewStore(resources, &config.Config{
		Scope:      config.Scope{Database: "shop"},
		Checkpoint: config.Checkpoint{Cache: "positions", Key: "key", WriteTimeout: time.Minute},
	}), cache
}

func at(suffix Position) *State { return &State{Position: token + suffix, Database: "shop"} }

// survivesEveryCrash loads from each moment, and then crashes the next write too.
func survivesEveryCrash(t *testing.T, moments []map[string][]byte, least *State, depth int) {
	t.Helper()
	for _, entries := range moments {
		store, cache := storeOn(t, entries)
		got, err := store.Load(t.Context())
		require.NoError(t, err)
		require.GreaterOrEqual(t, got.Position, least.Position)
		require.Empty(t, cache.moments, "Load wrote")
		if depth > 0 {
			require.NoError(t, store.Save(t.Context(), at("FF"), nil))
			survivesEveryCrash(t, cache.moments, &got.State, depth-1)
		}
	}
}

func TestACrashAtAnyMomentOfAWriteLosesNoCheckpoint(t *testing.T) {
	store, cache := storeOn(t, map[string][]byte{})
	require.NoError(t, store.Save(t.Context(), at("01"), nil))
	cache.moments = nil

	cache.beforeSet = func(key string) error { return map[string]error{"key": errors.New("disk full")}[key] }
	require.ErrorContains(t, store.Save(t.Context(), at("02"), nil), "disk full")
	cache.beforeSet = nil
	require.NoError(t, store.Save(t.Context(), at("03"), nil))

	survivesEveryCrash(t, cache.moments, at("01"), 1)
}

func TestTheBackupStandsInOnlyForATornEntry(t *testing.T) {
	store, cache := storeOn(t, map[string][]byte{})
	require.NoError(t, store.Save(t.Context(), at("01"), nil))

	cache.entries["key"] = []byte("{oops}")
	_, err := store.Load(t.Context())
	require.ErrorContains(t, err, `key "key" of cache "positions" is corrupt`)

	delete(cache.entries, "key")
	got, err := store.Load(t.Context())
	require.NoError(t, err)
	require.Nil(t, got)
}

func TestAWriteThatTimedOutCannotLandOnALaterOne(t *testing.T) {
	store, cache := storeOn(t, map[string][]byte{})
	release := make(chan struct{})
	cache.beforeSet = func(string) error { <-release; return nil }
	store.conf.WriteTimeout = time.Millisecond
	require.ErrorContains(t, store.Save(t.Context(), at("01"), nil), "checkpoint_write_timeout")
	require.ErrorContains(t, store.Save(t.Context(), at("02"), nil), "checkpoint_write_timeout")

	close(release)
	store.conf.WriteTimeout = time.Minute
	require.NoError(t, store.Save(t.Context(), at("03"), nil))
	require.Equal(t, cache.entries["key"], cache.entries["key_backup"])
	got, err := store.Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, at("03").Position, got.Position)
}
