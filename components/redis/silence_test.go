package redis

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

func TestCallsOutliveAPoolOfSilentConnections(t *testing.T) {
	t.Parallel()
	server, admin := start(t, localserver.StartRedis)
	proxy := harness.NewProxy(t, server.Address())
	c := mustBuild(t, "url: redis://"+proxy.Address())
	// Writes that are held together each open a connection.
	require.NoError(t, admin.Do(t.Context(), "client", "pause", 1000, "write").Err())
	var writes sync.WaitGroup
	for range 16 {
		writes.Go(func() { assert.NoError(t, c.Set(t.Context(), "k", []byte("old"), nil)) })
	}
	writes.Wait()
	require.GreaterOrEqual(t, c.client.PoolStats().IdleConns, uint32(10))

	proxy.SilenceOpen()
	require.Eventually(t, func() bool { return c.Set(t.Context(), "k", []byte("new"), nil) == nil }, 45*time.Second, 10*time.Millisecond)
	assert.Equal(t, "new", admin.Get(t.Context(), "k").Val())
}

func TestCallToASilentServerEndsWithTheCause(t *testing.T) {
	t.Parallel()
	server, _ := start(t, localserver.StartRedis)
	proxy := harness.NewProxy(t, server.Address())
	proxy.SilenceAll()
	// Only the deadline of the whole call can end it in time.
	c := mustBuild(t, "url: redis://"+proxy.Address()+"?read_timeout=1h")
	began := time.Now()
	_, err := c.Get(t.Context(), "k")
	require.ErrorContains(t, err, "redis did not answer in time")
	assert.Less(t, time.Since(began), 30*time.Second)

	proxy.Restore()
	require.NoError(t, c.Set(t.Context(), "k", nil, nil))
}
