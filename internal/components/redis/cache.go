package redis

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"
)

type cache struct {
	client     redis.UniversalClient
	prefix     string
	defaultTTL time.Duration // zero for none
}

func (c *cache) Get(ctx context.Context, key string) ([]byte, error) {
	value, err := c.client.Get(ctx, c.prefix+key).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, service.ErrKeyNotFound
	}
	return value, explain(err)
}

func (c *cache) Set(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	return explain(c.client.Set(ctx, c.prefix+key, value, c.expiry(ttl)).Err())
}

func (c *cache) Add(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	added, err := c.client.SetNX(ctx, c.prefix+key, value, c.expiry(ttl)).Result()
	if err == nil && !added {
		return service.ErrKeyAlreadyExists
	}
	return explain(err)
}

func (c *cache) Delete(ctx context.Context, key string) error {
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
	default:
		return fmt.Errorf("redis: %w", err)
	}
}
