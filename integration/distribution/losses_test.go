package distribution_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

func TestStatusNamesEachSetUpThatLosesData(t *testing.T) {
	t.Parallel()
	db, dir := harness.NewDatabase(t, harness.OneMember), t.TempDir()
	db.Insert("orders", `{"_id": 1}`)
	input := fmt.Sprintf("{url: %q, database: %q, collections: [orders], checkpoint_cache: c}", db.Server.URL(), db.Name())
	pipeline := func(rest string) string {
		return writeFile(t, dir, "pipeline.yaml", "input: {mongodb_cdc: &input %s}\n%s", input, rest)
	}
	const (
		safe   = "cache_resources: [{label: c, file: {directory: .}}]\n"
		levels = "cache_resources: [{label: c, multilevel: [a, b]}, {label: a, memory: {}}, "
	)

	for rest, want := range map[string]string{
		"cache_resources: [{label: c, memory: {}}]":                                   `memory cache "c" is empty after a restart`,
		"cache_resources: [{label: c, lru: {}}]":                                      `lru cache "c" is empty after a restart`,
		"cache_resources: [{label: c, ttlru: {}}]":                                    `ttlru cache "c" is empty after a restart`,
		"cache_resources: [{label: c, noop: {}}]":                                     `noop cache "c" stores nothing`,
		"cache_resources: [{label: c, file: {directory: absent}}]":                    `folder "absent" does not exist`,
		"cache_resources: [{label: c, file: {directory: " + dir + "/pipeline.yaml}}]": "is not a folder",
		levels + "{label: b, noop: {}}]":                                              `no level of the multilevel cache "c"`,
		levels + "{label: b, file: {directory: absent}}]":                             `folder "absent" does not exist`,
		safe + "buffer: {memory: {}}":                                                 "the buffer memory acknowledges",
		safe + "input_resources: [{label: twin, mongodb_cdc: *input}]":                `both use key "mongodb_cdc_checkpoint" of cache "c"`,
	} {
		r := statusOf(t, nil, pipeline(rest))
		require.Len(t, r.Problems, 1, rest)
		assert.Contains(t, r.Problems[0], want)
	}

	for _, rest := range []string{safe, safe + "buffer: {none: {}}"} {
		text, success := status(t, nil, pipeline(rest))
		assert.True(t, success)
		assert.Contains(t, text, "No problems found")
	}
	twoLevels := pipeline(levels + "{label: b, file: {directory: .}}]")
	assert.Contains(t, strings.Join(statusOf(t, nil, twoLevels).Warnings, "\n"), "two can work at once")
	verdict, _ := status(t, nil, "--set", "input.mongodb_cdc.lease=0s", twoLevels)
	assert.Contains(t, verdict, "No problems found")
	for _, output := range []string{"drop_on: {error: true, output: {stdout: {}}}", "fallback: [{stdout: {}}, {drop: {}}]"} {
		r := statusOf(t, nil, pipeline(safe+"output: {"+output+"}"))
		assert.Contains(t, strings.Join(r.Warnings, "\n"), "drops the messages that fail", output)
	}

	caches := writeFile(t, dir, "caches.yaml", "cache_resources: [{label: c, memory: {}}]")
	assert.Contains(t, fmt.Sprint(statusOf(t, nil, "-r", caches, pipeline("")).Problems), "empty after a restart")
}

func TestStatusNamesACacheThatExpires(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	redis, err := localserver.StartRedis(t.Context())
	require.NoError(t, err)
	defer func() { assert.NoError(t, redis.Close()) }()
	file := writeFile(t, t.TempDir(), "pipeline.yaml", `
input: {mongodb_cdc: {url: %q, database: %q, collections: [orders], checkpoint_cache: c}}
cache_resources: [{label: c, redis: {url: %q, default_ttl: 1h}}]`, db.Server.URL(), db.Name(), "redis://"+redis.Address())
	assert.Contains(t, fmt.Sprint(statusOf(t, nil, file).Problems), "expires it after 1h0m0s")
}

func TestStatusAndTheLogWarnOfWhatCapturesNothingOrGivesUpData(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	file := writeFile(t, t.TempDir(), "pipeline.yaml", `
http: {enabled: false}
input:
  mongodb_cdc:
    url: %q
    database: %q
    collection_patterns: ["orders_*", "u.*"]
    exclude_fields: {usres: [password]}
    checkpoint_cache: c
    auto_replay_nacks: false
    on_unresumable_position: reset
    ordering: none
buffer: {memory: {}}
cache_resources: [{label: c, noop: {}}]`, strings.Replace(db.Server.URL(), "/?", "?tlsAllowInvalidCertificates=true&", 1), db.Name())

	text, _ := status(t, nil, file)
	p := harness.NewProcess(t, nil, "run", file)
	p.Launch()
	for _, want := range []string{
		"`orders_*` matches no collection", "does not exist yet, so nothing is captured", "if that is a typo", "auto_replay_nacks: false",
		"on_unresumable_position: reset", "ordering: none", "ignores option tlsAllowInvalidCertificates", "stores nothing", "the buffer memory",
	} {
		assert.Contains(t, text, want)
		p.WaitLog("level=warn", want)
	}
	require.NoError(t, p.Terminate())
}
