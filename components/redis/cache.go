package redis

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	// callTimeout bounds a call with its retries. go-redis gives each read 5 seconds,
	// but would dial a host that never answers for 100.
	callTimeout = 20 * time.Second
	// maxIdleTime empties the pool of connections that went silent together. Each would cost a read timeout.
	maxIdleTime = 20 * time.Second
)

type cache struct {
	client     redis.UniversalClient
	prefix     string
	defaultTTL time.Duration // zero for none
}

func (c *cache) Get(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	value, err := c.client.Get(ctx, c.prefix+key).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, service.ErrKeyNotFound
	}
	return value, explain(err)
}

func (c *cache) Set(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return explain(c.client.Set(ctx, c.prefix+key, value, c.expiry(ttl)).Err())
}

func (c *cache) Add(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	added, err := c.client.SetNX(ctx, c.prefix+key, value, c.expiry(ttl)).Result()
	if err == nil && !added {
		return service.ErrKeyAlreadyExists
	}
	return explain(err)
}

func (c *cache) Delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return explain(c.client.Del(ctx, c.prefix+key).Err())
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
