package sim_test

import (
	"context"
	"fmt"

	"github.com/mongocdc/mongocdc/checkpoint"
)

// cache is the model of a cache that truncates and then writes.
type cache struct {
	w       *world
	entries map[string][]byte
	evicted bool
}

func newCache(w *world) *cache { return &cache{w: w, entries: map[string][]byte{}} }

func (c *cache) String() string { return "the cache" }

func (c *cache) Get(_ context.Context, key string) ([]byte, error) {
	if value, found := c.entries[key]; found {
		return value, nil
	}
	return nil, checkpoint.ErrNotFound
}

func (c *cache) Set(_ context.Context, key string, value []byte) error {
	switch {
	case c.w.fault("failed write", 40):
	case c.w.fault("torn write", 40):
		c.entries[key] = value[:c.w.pick(len(value))]
	case c.w.fault("write without an answer", 40):
		c.entries[key] = value
	default:
		c.entries[key] = value
		return nil
	}
	return errInjected
}

func (c *cache) Delete(_ context.Context, key string) error {
	delete(c.entries, key)
	return nil
}

// load returns what a restart would find, or nil.
func (c *cache) load() *checkpoint.Checkpoint {
	stored, err := checkpoint.NewStore(c, "key").Load(context.Background())
	c.w.require(err == nil, "the checkpoint does not open: %v", err)
	return stored
}

// evict loses or damages a piece of the remembered keys that the checkpoint knows of.
func (c *cache) evict() bool {
	keys := c.load().Keys
	if keys.End.Piece == keys.First.Piece {
		return false
	}
	key := fmt.Sprint("key_keys", keys.First.Piece+int64(c.w.pick(int(keys.End.Piece-keys.First.Piece))))
	if value := c.entries[key]; len(value) > 0 && c.w.pick(2) == 1 {
		c.entries[key] = value[:len(value)-1]
	} else {
		delete(c.entries, key)
	}
	c.evicted = true
	return true
}
