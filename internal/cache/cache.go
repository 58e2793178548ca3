// Package cache makes a Benthos cache resource into the cache that a checkpoint
// needs: each call ends in time, and writes land in the order in which they began.
package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/checkpoint"
)

// shortestRead is the least time that a read is given, which may have to connect.
const shortestRead = 30 * time.Second

// Cache is a checkpoint.SharedCache.
type Cache struct {
	resources *service.Resources
	label     string
	timeout   time.Duration
	// writing holds a token while a write runs. One that outlives its timeout
	// keeps the token, so it can never land on top of a later one.
	writing chan struct{}
	// allows is asked just before each write.
	allows func(context.Context) error
}

// New returns the cache with this label, whose writes may each take timeout.
func New(resources *service.Resources, label string, timeout time.Duration) *Cache {
	return &Cache{resources: resources, label: label, timeout: timeout, writing: make(chan struct{}, 1), allows: context.Context.Err}
}

// While returns a view of the cache that begins no write once allows gives an
// error. Its writes keep their order with those of c.
func (c *Cache) While(allows func(context.Context) error) *Cache {
	view := *c
	view.allows = allows
	return &view
}

func (c *Cache) String() string { return fmt.Sprintf("cache %q", c.label) }

// Get returns the value of a key, or checkpoint.ErrNotFound.
func (c *Cache) Get(ctx context.Context, key string) ([]byte, error) {
	timeout := max(c.timeout, shortestRead)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the cache did not answer in %v", timeout))
	defer cancel()
	var value []byte
	err := c.call(ctx, func() {}, func(cache service.Cache) (err error) {
		value, err = cache.Get(ctx, key)
		return err
	})
	switch {
	case errors.Is(err, service.ErrKeyNotFound):
		return nil, checkpoint.ErrNotFound
	case err != nil:
		return nil, err
	}
	return value, nil
}

// Set writes a value that does not expire.
func (c *Cache) Set(ctx context.Context, key string, value []byte) error {
	return c.write(ctx, func(ctx context.Context, cache service.Cache) error { return cache.Set(ctx, key, value, nil) })
}

// Add writes a value if the key has none, and otherwise returns checkpoint.ErrExists.
func (c *Cache) Add(ctx context.Context, key string, value []byte) error {
	err := c.write(ctx, func(ctx context.Context, cache service.Cache) error { return cache.Add(ctx, key, value, nil) })
	if errors.Is(err, service.ErrKeyAlreadyExists) {
		return checkpoint.ErrExists
	}
	return err
}

// Delete removes a key, if it has a value.
func (c *Cache) Delete(ctx context.Context, key string) error {
	err := c.write(ctx, func(ctx context.Context, cache service.Cache) error { return cache.Delete(ctx, key) })
	if errors.Is(err, service.ErrKeyNotFound) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (c *Cache) write(ctx context.Context, do func(context.Context, service.Cache) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, c.timeout, fmt.Errorf("the cache took longer than checkpoint_write_timeout (%v)", c.timeout))
	defer cancel()
	select {
	case c.writing <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return c.call(ctx, func() { <-c.writing }, func(cache service.Cache) error {
		if err := c.allows(ctx); err != nil {
			return err
		}
		return do(ctx, cache)
	})
}

// call runs do on a goroutine of its own, because some caches ignore their
// context. ended is called once it has returned.
func (c *Cache) call(ctx context.Context, ended func(), do func(service.Cache) error) error {
	done := make(chan error, 1)
	go func() {
		defer ended()
		var err error
		accessErr := c.resources.AccessCache(ctx, c.label, func(cache service.Cache) { err = do(cache) })
		done <- errors.Join(accessErr, err)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
