package config_test

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// parse reads a valid minimal configuration with some fields replaced.
func parse(t *testing.T, fields string) (*config.Config, error) {
	t.Helper()
	var all, changed map[string]yaml.Node
	require.NoError(t, yaml.Unmarshal([]byte(`{url: "mongodb://127.0.0.1", database: shop, collections: [orders], checkpoint_cache: positions}`), &all))
	require.NoError(t, yaml.Unmarshal([]byte("{"+fields+"}"), &changed))
	maps.Copy(all, changed)
	text, err := yaml.Marshal(all)
	require.NoError(t, err)
	parsed, err := config.Spec().ParseYAML(string(text), nil)
	require.NoError(t, err)
	return config.Parse(parsed)
}

func mustParse(t *testing.T, fields string) *config.Config {
	t.Helper()
	c, err := parse(t, fields)
	require.NoError(t, err)
	return c
}

func TestDefaults(t *testing.T) {
	c := mustParse(t, "")
	require.Equal(t, config.Checkpoint{Cache: "positions", Key: "mongodb_cdc_checkpoint", WriteTimeout: 10 * time.Second, Lease: 10 * time.Second}, c.Checkpoint)
	require.Equal(t, 5*time.Second, c.Engine.Interval)
	require.Equal(t, 1000, c.Engine.Limit)
	require.Equal(t, engine.BeforeStream, c.Engine.SnapshotOrder)
	require.Equal(t, engine.Fail, c.Engine.OnGap)
	require.Equal(t, 1000, c.Source.BatchSize)
	require.Equal(t, time.Second, c.Source.MaxWait)
	require.Equal(t, cdc.UpdateLookup, c.Render.Mode)
	require.Equal(t, extjson.Canonical, c.Render.JSON)
	require.Equal(t, engine.OrderByDocument, c.Engine.Ordering)
	require.Equal(t, engine.NewBudget(64<<20, 1, 32), c.Engine.Budget)
	require.Equal(t, 5*time.Minute, c.Engine.Margin)
	require.True(t, c.Engine.ReplayNacks)
	require.False(t, c.Engine.ControlEvents || c.Engine.Snapshot || c.AutoBucket)
	require.Nil(t, c.KnownKeys)
	require.Nil(t, c.Render.Exclusions.Of("orders"))
	require.Zero(t, c.Engine.StartAt)
}

func TestAWrongValueIsRefusedByItsField(t *testing.T) {
	for fields, want := range map[string]string{
		`database: ""`:    "field database: must not be empty",
		`stop_when: soon`: "field stop_when: ",
		`stop_when: copied, requests: {stdin: {}}`: "field stop_when: cannot be set beside requests",
		`database: a.b`:                      "field database: ",
		`database: admin`:                    "field database: ",
		`collections: []`:                    "field collections: name at least one",
		`collections: [""]`:                  "field collections: ",
		`collections: [system.views]`:        "field collections: ",
		`collection_patterns: ["a)|(b"]`:     "field collection_patterns: ",
		`checkpoint_key: ""`:                 "field checkpoint_key: ",
		`checkpoint_interval: soon`:          "field checkpoint_interval: ",
		`checkpoint_interval: -1s`:           "field checkpoint_interval: ",
		`checkpoint_limit: 0`:                "field checkpoint_limit: ",
		`checkpoint_write_timeout: 0s`:       "field checkpoint_write_timeout: ",
		`read_batch_size: 4294967296`:        "field read_batch_size: ",
		`read_max_wait: 0s`:                  "field read_max_wait: ",
		`snapshot_parallelism: -1`:           "field snapshot_parallelism: ",
		`document_mode: whole`:               "field document_mode: ",
		`json_marshal_mode: pretty`:          "field json_marshal_mode: ",
		`full_document: required`:            "field full_document: applies only to",
		`buffer_bytes: lots`:                 "field buffer_bytes: ",
		`start_at: yesterday`:                "field start_at: ",
		`start_at: "2999-01-01T00:00:00Z"`:   "is in the future",
		`exclude_fields: {order: [a]}`:       `field exclude_fields: collection "order" is not captured`,
		`exclude_fields: {"*": [_id.a]}`:     "overlaps _id",
		`exclude_fields: {"*": ["*.a"]}`:     "overlaps _id",
		`exclude_fields: {orders: a}`:        "must be a list",
		`exclude_fields: {orders: [a..b]}`:   "field exclude_fields: ",
		`gap_repair: {changed_at: {x: a}}`:   `field gap_repair.changed_at: collection "x" is not captured`,
		`gap_repair: {changed_at: {"*": $}}`: "field gap_repair.changed_at: ",
		`gap_repair: {margin: -1m}`:          "field gap_repair.margin: ",

		`start_at: "2024-01-01T00:00:00Z", stream_snapshot: true`:               "beside stream_snapshot",
		`backfills: [{id: a, collection: x}]`:                                   `field backfills: collection "x" is not captured`,
		`backfills: [{id: a, collection: orders}, {id: a, collection: orders}]`: "used twice",
		`backfills: [{id: a, collection: orders, filter: "{a: 1}"}]`:            "not a JSON object",
		`backfills: [{id: a, collection: orders, filter: '{"a":{"$oid":1}}'}]`:  "not Extended JSON",
	} {
		_, err := parse(t, fields)
		require.ErrorContains(t, err, want, fields)
	}
}

func TestSizesAndTimesNeedNoQuotes(t *testing.T) {
	c := mustParse(t, `buffer_bytes: 1048576, start_at: 2024-01-02T03:04:05+01:00`)
	require.Equal(t, engine.NewBudget(1<<20, 1, 32), c.Engine.Budget)
	require.Equal(t, time.Date(2024, 1, 2, 2, 4, 5, 0, time.UTC), c.Engine.StartAt.UTC())
}

func TestPatternsMatchWholeNames(t *testing.T) {
	scope := mustParse(t, `collections: [a.b], collection_patterns: ["(?i)log|x", 's.*']`).Engine.Scope
	for name, want := range map[string]bool{
		"a.b": true, "aXb": false, "LOG": true, "logs": false, "ax": false, "x\n": false, "shop": true, "Shop": false, "system.views": false,
	} {
		require.Equal(t, want, scope.Captures(cdc.Namespace{Database: "shop", Collection: name}), name)
	}
}

func TestPatternsMatchNoTemporaryCollection(t *testing.T) {
	scope := mustParse(t, `collection_patterns: ['.*']`).Engine.Scope
	for _, name := range []string{
		"tmp.agg_out.5c1f0e3a-7b1d-4c55-9d0e-2f6a8b9c0d1e", "tmp.mr.users_12", "tmpA1b2c.renameCollection", "tmpA1b2c.rename",
		"tmpA1b2c.convertToCapped.users", "tmpA1b2c.create", "rollback.tmpA1b2c", "system.resharding.5c1f0e3a",
	} {
		require.False(t, scope.Captures(cdc.Namespace{Database: "shop", Collection: name}), name)
	}
	for _, name := range []string{"tmp", "tmp.users", "tmp_users", "tmp.mrs", "tmpusers.created", "my.tmp.agg_out.x"} {
		require.True(t, scope.Captures(cdc.Namespace{Database: "shop", Collection: name}), name)
	}
}

func TestSettingsForAllCollectionsCombineWithThoseForOne(t *testing.T) {
	c := mustParse(t, `collections: [a, b], exclude_fields: {"*": [x], a: [y]}, gap_repair: {changed_at: {"*": at, a: when}}`)
	excludes := func(collection, field string) bool {
		_, overlaps := c.Render.Exclusions.Of(collection).Overlap(field)
		return overlaps
	}
	require.True(t, excludes("a", "x") && excludes("a", "y") && excludes("b", "x"))
	require.False(t, excludes("b", "y"))
	_, follows := c.Render.Exclusions.Of("b", "a").Overlap("y")
	require.True(t, follows, "b was once named a")
	require.Equal(t, "when", c.Engine.ChangedAt.Of("a"))
	require.Equal(t, "at", c.Engine.ChangedAt.Of("b"))
}

func TestAnyRepairSettingTurnsRepairOn(t *testing.T) {
	for _, fields := range []string{`stream_snapshot: true`, `gap_repair: {changed_at: {"*": at}}`, `gap_repair: {margin: 1m}`} {
		require.Equal(t, engine.Repair, mustParse(t, fields).Engine.OnGap, fields)
	}
}

func TestOnlyABatchSizeThatIsLeftOutMayGrow(t *testing.T) {
	require.True(t, mustParse(t, "").Source.BatchGrows)
	require.False(t, mustParse(t, "read_batch_size: 1000").Source.BatchGrows)
}

func TestMaxCursorsCapsCopiesToo(t *testing.T) {
	budget := mustParse(t, "max_cursors: 2, snapshot_parallelism: 8").Engine.Budget
	require.Equal(t, []int{2, 2}, []int{budget.Ranges, budget.Cursors})
}
