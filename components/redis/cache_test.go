package redis

import (
	"context"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/cachetest"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

func build(t *testing.T, yaml string) (*cache, error) {
	conf, err := spec().ParseYAML(yaml, nil)
	require.NoError(t, err)
	c, err := newCache(conf)
	if err == nil {
		t.Cleanup(func() { assert.NoError(t, c.Close(context.Background())) })
	}
	return c, err
}

func mustBuild(t *testing.T, yaml string) *cache {
	c, err := build(t, yaml)
	require.NoError(t, err)
	return c
}

// start gives a server and a client of the test's own.
func start(t *testing.T, launch func(context.Context) (*localserver.Server, error)) (*localserver.Server, *redis.Client) {
	server, err := launch(t.Context())
	require.NoError(t, err)
	admin := redis.NewClient(&redis.Options{Addr: server.Address()})
	t.Cleanup(func() {
		assert.NoError(t, admin.Close())
		assert.NoError(t, server.Close())
	})
	return server, admin
}

func TestOneServer(t *testing.T) {
	t.Parallel()
	server, _ := start(t, localserver.StartRedis)
	c := mustBuild(t, "url: redis://"+server.Address())
	cachetest.Check(t, c)

	require.NoError(t, c.Set(t.Context(), "kept", []byte("v"), nil))
	require.NoError(t, server.Restart(t.Context()))
	value, err := c.Get(t.Context(), "kept")
	require.NoError(t, err)
	assert.Equal(t, "v", string(value))

	server.Kill()
	_, err = c.Get(t.Context(), "kept")
	require.Error(t, err)
	assert.NotErrorIs(t, err, service.ErrKeyNotFound, "an outage must not look like a fresh start")
}

func TestATCPURLAndAClientName(t *testing.T) {
	t.Parallel()
	server, admin := start(t, localserver.StartRedis)
	require.NoError(t, mustBuild(t, "client_name: cdc-1\nurl: tcp://"+server.Address()+"/2").Set(t.Context(), "k", nil, nil))
	assert.Regexp(t, " name=cdc-1 .* db=2 ", admin.ClientList(t.Context()).Val())
}

func TestACallIsRetriedUntilMaxElapsedTime(t *testing.T) {
	t.Parallel()
	server, admin := start(t, localserver.StartRedis)
	within := func(limit string) *cache {
		return mustBuild(t, "retries: {initial_interval: 1ms, max_interval: 5ms, max_elapsed_time: "+limit+"}\nurl: redis://"+server.Address())
	}
	// go-redis itself does not retry a server that is out of memory.
	require.NoError(t, admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
	require.ErrorContains(t, within("20ms").Set(t.Context(), "k", nil, nil), "OOM")
	require.NoError(t, admin.ConfigResetStat(t.Context()).Err())

	patient, result := within("1m"), make(chan error)
	go func() { result <- patient.Set(t.Context(), "k", nil, nil) }()
	refusedOften := regexp.MustCompile(`errorstat_OOM:count=\d\d`)
	require.Eventually(t, func() bool { return refusedOften.MatchString(admin.Info(t.Context(), "errorstats").Val()) }, time.Minute, 10*time.Millisecond)
	require.NoError(t, admin.ConfigSet(t.Context(), "maxmemory", "0").Err())
	require.NoError(t, <-result)
}

func TestPrefixAndExpiry(t *testing.T) {
	t.Parallel()
	server, admin := start(t, localserver.StartRedis)
	ctx, minute := t.Context(), time.Minute
	lasting := mustBuild(t, "prefix: 'a:'\nurl: redis://"+server.Address())
	expiring := mustBuild(t, "prefix: 'b:'\ndefault_ttl: 1h\nurl: redis://"+server.Address())
	require.NoError(t, lasting.Set(ctx, "k", nil, nil))
	require.NoError(t, expiring.Add(ctx, "k", nil, nil))
	require.NoError(t, expiring.Set(ctx, "own", nil, &minute))

	assert.EqualValues(t, -1, admin.TTL(ctx, "a:k").Val())
	assert.InDelta(t, 3600, admin.TTL(ctx, "b:k").Val().Seconds(), 50)
	assert.InDelta(t, 60, admin.TTL(ctx, "b:own").Val().Seconds(), 50)
}

func TestWriteKeepsItsDeadline(t *testing.T) {
	t.Parallel()
	server, admin := start(t, localserver.StartRedis)
	c := mustBuild(t, "url: redis://"+server.Address()+"?read_timeout=1h")
	require.NoError(t, admin.Do(t.Context(), "client", "pause", 30_000, "write").Err())
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	require.Error(t, c.Set(ctx, "k", nil, nil))
}

func TestLogin(t *testing.T) {
	t.Parallel()
	server, admin := start(t, localserver.StartRedis)
	require.NoError(t, admin.ConfigSet(t.Context(), "requirepass", "QZ@a,/b").Err())
	require.NoError(t, mustBuild(t, "url: redis://:QZ%40a,%2Fb@"+server.Address()).Set(t.Context(), "k", nil, nil))

	err := mustBuild(t, "url: redis://:QZwrong@"+server.Address()).Set(t.Context(), "k", nil, nil)
	require.ErrorContains(t, err, "check the user and password in url")
	assert.NotContains(t, err.Error(), "QZ")
}

func TestFailover(t *testing.T) {
	t.Parallel()
	master, admin := start(t, localserver.StartRedis)
	sentinel, _ := start(t, func(ctx context.Context) (*localserver.Server, error) {
		return localserver.StartRedisSentinel(ctx, "main", master)
	})
	down, err := localserver.ReservePort()
	require.NoError(t, err)
	defer down.Release()
	require.NoError(t, admin.ConfigSet(t.Context(), "requirepass", "secret").Err())

	cachetest.Check(t, mustBuild(t, "kind: failover\nmaster: main\nurl: redis://:secret@"+down.Address()+", redis://"+sentinel.Address()))
	assert.Positive(t, admin.DBSize(t.Context()).Val())
}

func TestCluster(t *testing.T) {
	t.Parallel()
	node, admin := start(t, localserver.StartRedisClusterNode)
	require.NoError(t, admin.ClusterAddSlotsRange(t.Context(), 0, 16383).Err())
	require.Eventually(t, func() bool {
		return strings.Contains(admin.ClusterInfo(t.Context()).Val(), "cluster_state:ok")
	}, time.Minute, 50*time.Millisecond)
	cachetest.Check(t, mustBuild(t, "kind: cluster\nurl: redis://"+node.Address()))
}

func TestTLSIsAskedForByTheFieldOrTheScheme(t *testing.T) {
	for yaml, want := range map[string]bool{
		"url: redis://h": false, "url: rediss://h": true,
		"url: redis://h\ntls: {enabled: true}": true, "url: redis://h\ntls: {skip_cert_verify: true}": false,
	} {
		assert.Equal(t, want, mustBuild(t, yaml).client.(*redis.Client).Options().TLSConfig != nil, yaml)
	}
}

func TestBadFieldsAreNamedWithoutThePassword(t *testing.T) {
	for yaml, want := range map[string]string{
		"url: redis://:QZ%zz@h":                       "url: is malformed",
		"url: redis://QZ:1/QZ@h":                      "url: is malformed",
		"url: 'redis://QZ:1#QZ@h'":                    "url: is malformed",
		"url: http://:QZ@h":                           "url: is malformed",
		"url: redis://:QZ@h?QZ=1":                     "url: is malformed",
		"url: redis://a,redis://b":                    "set kind to cluster or failover",
		"url: redis://h\nkind: failover":              "master: is required",
		"url: tcp://a,tcp://b":                        "set kind to cluster or failover",
		"url: redis://h\nclient_name: a b":            "client_name: must be",
		"url: redis://h\nretries: {max_interval: 0s}": "retries: initial_interval and",
		"url: redis://h\ndefault_ttl: -1s":            "default_ttl: must be",
	} {
		_, err := build(t, yaml)
		require.ErrorContains(t, err, want, yaml)
		assert.NotContains(t, err.Error(), "QZ")
	}
}
