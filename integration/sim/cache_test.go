package sim_test

import (
	"context"
	"regexp"

	"github.com/mongocdc/mongocdc/checkpoint"
)

// cache is the model of a cache that truncates and then writes.
type cache struct {
	w       *world
	entries map[string][]byte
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

var repairsMember = regexp.MustCompile(`,"repairs":\d+`)

// allowRepairs does what the runbook says once repairs have stopped.
func (c *cache) allowRepairs() {
	for key, value := range c.entries {
		c.entries[key] = repairsMember.ReplaceAll(value, nil)
	}
}
