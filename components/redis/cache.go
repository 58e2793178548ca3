package redis

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	// attemptTimeout bounds an attempt with go-redis's own quick retries. It gives each read 5 seconds,
	// but would dial a host that never answers for 100.
	attemptTimeout = 20 * time.Second
	// maxIdleTime empties the pool of connections that went silent together. Each would cost a read timeout.
	maxIdleTime = 20 * time.Second
)

type cache struct {
	config
	client redis.UniversalClient
}

func newCache(conf *service.ParsedConfig) (*cache, error) {
	c, err := parse(conf)
	if err != nil {
		return nil, err
	}
	return &cache{config: c, client: c.newClient()}, nil
}

func (c *cache) Get(ctx context.Context, key string) (value []byte, err error) {
	err = c.call(ctx, func(ctx context.Context) (err error) {
		value, err = c.client.Get(ctx, c.prefix+key).Bytes()
		return err
	})
	if errors.Is(err, redis.Nil) {
		return nil, service.ErrKeyNotFound
	}
	return value, err
}

func (c *cache) Set(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	return c.call(ctx, func(ctx context.Context) error { return c.client.Set(ctx, c.prefix+key, value, c.expiry(ttl)).Err() })
}

func (c *cache) Add(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	added := false
	err := c.call(ctx, func(ctx context.Context) (err error) {
		added, err = c.client.SetNX(ctx, c.prefix+key, value, c.expiry(ttl)).Result()
		return err
	})
	if err == nil && !added {
		return service.ErrKeyAlreadyExists
	}
	return err
}

func (c *cache) Delete(ctx context.Context, key string) error {
	return c.call(ctx, func(ctx context.Context) error { return c.client.Del(ctx, c.prefix+key).Err() })
}

// call makes attempts as retries allows. Its error is the last attempt's, which
// says more than that ctx has ended.
func (c *cache) call(ctx context.Context, attempt func(context.Context) error) (last error) {
	waits := c.retries
	_ = backoff.Retry(func() error {
		ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		last = attempt(ctx)
		if errors.Is(last, redis.Nil) || errors.Is(last, redis.ErrClosed) || redis.IsAuthError(last) {
			return backoff.Permanent(last)
		}
		return last
	}, backoff.WithContext(&waits, ctx))
	return explain(last)
}

func (c *cache) Close(context.Context) error { return c.client.Close() }

func (c *cache) expiry(ttl *time.Duration) time.Duration {
	if ttl != nil {
		return *ttl
	}
	return c.defaultTTL
}

func explain(err error) error {
	switch {
	case err == nil:
		return nil
	case redis.IsAuthError(err):
		return fmt.Errorf("redis refused the login: check the user and password in %s: %w", fieldURL, err)
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("redis did not answer in time: check the server in %s, and the network to it: %w", fieldURL, err)
	default:
		return fmt.Errorf("redis: %w", err)
	}
}
