package cache_test

import (
	"context"
	"testing"
	"time"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/cache"
)

// slowCache ignores its context, and reports each write as it lands.
type slowCache struct {
	service.Cache
	landed chan string
}

func (c slowCache) Set(_ context.Context, _ string, value []byte, _ *time.Duration) error {
	c.landed <- string(value)
	return nil
}

func (slowCache) Close(context.Context) error { return nil }

func TestAWriteThatTimedOutCannotLandOnALaterOne(t *testing.T) {
	slow := slowCache{landed: make(chan string)}
	require.NoError(t, service.RegisterCache("slow", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.Cache, error) { return slow, nil }))
	builder := service.NewResourceBuilder()
	require.NoError(t, builder.AddCacheYAML("{label: positions, slow: {}}"))
	resources, closeResources, err := builder.Build()
	require.NoError(t, err)
	defer func() { require.NoError(t, closeResources(context.Background())) }()

	c := cache.New(resources, "positions", 200*time.Millisecond)
	require.ErrorContains(t, c.Set(t.Context(), "key", []byte("first")), "checkpoint_write_timeout")
	require.ErrorContains(t, c.Set(t.Context(), "key", []byte("second")), "checkpoint_write_timeout")
	require.Equal(t, "first", <-slow.landed)

	go func() { _ = c.Set(t.Context(), "key", []byte("third")) }() // its landing is what counts
	require.Equal(t, "third", <-slow.landed)
}
