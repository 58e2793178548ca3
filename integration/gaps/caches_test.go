package gaps_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

const checkpointKey = "mongodb_cdc_checkpoint"

// entries is all that a cache holds.
type entries map[string][]byte

func (e entries) ofKeys() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e)), func(name string) bool { return !strings.HasPrefix(name, checkpointKey+"_keys") })
}

// requireNoOrphans checks that the pieces are just those that the checkpoint counts.
func requireNoOrphans(t *testing.T, e entries) {
	t.Helper()
	c, err := checkpoint.Decode(e[checkpointKey])
	require.NoError(t, err)
	var want []string
	for piece := c.Keys.First.Piece; piece < c.Keys.End.Piece; piece++ {
		want = append(want, fmt.Sprint(checkpointKey, "_keys", piece))
	}
	require.NotEmpty(t, want)
	require.ElementsMatch(t, want, slices.DeleteFunc(e.ofKeys(), func(name string) bool { return strings.Contains(name, "_keys_") }))
}

func (p *pipeline) files() entries {
	files, err := os.ReadDir(p.CacheDir)
	require.NoError(p.t, err)
	all := entries{}
	for _, file := range files {
		all[file.Name()], _ = os.ReadFile(filepath.Join(p.CacheDir, file.Name())) // it may have gone since
	}
	return all
}

func (p *pipeline) useRedis() func() entries {
	t := p.t
	server, err := localserver.StartRedis(t.Context())
	require.NoError(t, err)
	client := redis.NewClient(&redis.Options{Addr: server.Address()})
	t.Cleanup(func() { assert.NoError(t, errors.Join(client.Close(), server.Close())) })
	p.Overrides = fmt.Sprintf(`cache_resources: [{label: checkpoints, redis: {url: "redis://%s"}}]`, server.Address())
	return func() entries {
		names, err := client.Keys(t.Context(), "*").Result()
		require.NoError(t, err)
		all := entries{}
		for _, name := range names {
			all[name], _ = client.Get(t.Context(), name).Bytes() // it may have gone since
		}
		return all
	}
}

func (p *pipeline) useMongoDB() func() entries {
	t := p.t
	db := harness.NewDatabase(t, harness.OneMember)
	p.Overrides = fmt.Sprintf(`cache_resources: [{label: checkpoints, mongodb: {url: %q, database: %s, collection: cache}}]`, db.Server.URL(), db.Name())
	return func() entries {
		var records []struct {
			Name  string `bson:"_id"`
			Value []byte
		}
		cursor, err := db.Collection("cache").Find(t.Context(), bson.D{})
		require.NoError(t, err)
		require.NoError(t, cursor.All(t.Context(), &records))
		all := entries{}
		for _, r := range records {
			all[r.Name] = r.Value
		}
		return all
	}
}

func TestEachCacheRemembersKeysAndKeepsNoOrphan(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(*pipeline) func() entries{
		"file":    func(p *pipeline) func() entries { return p.files },
		"redis":   (*pipeline).useRedis,
		"mongodb": (*pipeline).useMongoDB,
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.Fill("orders", bulkyDocuments, bulky)
			p := s.pipeline(severalPieces)
			cache := use(p)
			runUntil := func(is func(*checkpoint.Checkpoint) bool) {
				t.Helper()
				p.StartBinary()
				harness.Eventually(t, func() error {
					stored := cache()[checkpointKey]
					c, err := checkpoint.Decode(stored)
					if err == nil && (len(c.AllJobs()) > 0 || !is(c)) {
						err = fmt.Errorf("the checkpoint is still %s", stored)
					}
					return err
				})
				p.Stop()
			}
			hasAll := func(c *checkpoint.Checkpoint) bool { return c.Keys.Whole() && c.Keys.Count() >= bulkyDocuments*9/10 }
			runUntil(hasAll)
			requireNoOrphans(t, cache())

			s.Delete("orders", everyTenth)
			s.RollOplog()
			runUntil(isTidy)
			require.NoError(t, p.Replica.Diff("orders"))
			assert.Len(t, keysOf(p.Sink.Messages(), "delete"), bulkyDocuments/10)
			requireNoOrphans(t, cache())

			p.Set(forgetful)
			runUntil(func(c *checkpoint.Checkpoint) bool { return c.Keys.Status == checkpoint.NoKeys })
			assert.Empty(t, cache().ofKeys())

			p.Set(`remembered_keys: null`)
			runUntil(hasAll)
			requireNoOrphans(t, cache())
			p.command("reset")
			assert.Empty(t, cache())
		})
	}
}

func TestAMemoryCacheRemembersKeysWhileTheProcessRuns(t *testing.T) {
	s := newScene(t)
	s.Fill("users", bulkyDocuments, bulky)
	// Slices would read on past the deletes before the oplog rolls.
	p := s.pipeline(smallBatches, `{collections: [orders, users], stream_snapshot: true, max_cursors: 1}`)
	p.Overrides = `cache_resources: [{label: checkpoints, memory: {compaction_interval: ""}}]`
	p.Start()
	p.Replica.WaitEqual("users")

	p.Sink.Block()
	s.Fill("orders", pastReadAhead, order)
	// The server may hold all of one insert command, but not the next.
	s.Insert("orders", order(pastReadAhead))
	p.Sink.WaitBlocked()
	s.Delete("users", everyTenth)
	s.RollOplog()
	p.Sink.Release()
	p.Replica.WaitEqual("orders", "users")
	assert.Len(t, keysOf(p.Sink.Messages().Where("snapshot_reason", "gap"), "delete"), bulkyDocuments/10)
}
