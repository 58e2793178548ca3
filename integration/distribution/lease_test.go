package distribution_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

const leased = `{collections: [c], stream_snapshot: true, lease: 2s, read_max_wait: 200ms}`

// sharedCache gives a pipeline its own way to a cache, and returns how to cut that.
type sharedCache func(p *harness.Pipeline) (cut func() (mend func()))

func proxied(t *testing.T, address string, config func(*harness.Proxy) string) sharedCache {
	return func(p *harness.Pipeline) func() func() {
		proxy := harness.NewProxy(t, address)
		p.Overrides = fmt.Sprintf("cache_resources: [{label: checkpoints, %s}]", config(proxy))
		return func() func() {
			proxy.SilenceAll()
			return proxy.Restore
		}
	}
}

var sharedCaches = map[string]func(*testing.T, *harness.Database) sharedCache{
	"file": func(t *testing.T, _ *harness.Database) sharedCache {
		return func(p *harness.Pipeline) func() func() {
			link := t.TempDir() + "/mount"
			mend := func() { require.NoError(t, os.Symlink(p.CacheDir, link)) }
			mend()
			p.Overrides = fmt.Sprintf("cache_resources: [{label: checkpoints, file: {directory: %q}}]", link)
			return func() func() {
				require.NoError(t, os.Remove(link))
				return mend
			}
		}
	},
	"redis": func(t *testing.T, _ *harness.Database) sharedCache {
		redis, err := localserver.StartRedis(t.Context())
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, redis.Close()) })
		return proxied(t, redis.Address(), func(proxy *harness.Proxy) string { return fmt.Sprintf("redis: {url: 'redis://%s'}", proxy.Address()) })
	},
	"mongodb": func(t *testing.T, db *harness.Database) sharedCache {
		return proxied(t, db.Server.Entrances()[0].Address(), func(proxy *harness.Proxy) string {
			return fmt.Sprintf("mongodb: {url: %q, database: %q, collection: checkpoints}", proxy.MongoURL(), db.Name())
		})
	},
}

// awaitHolder returns the index of the one instance that holds the lease.
func awaitHolder(t *testing.T, both [2]*harness.Pipeline) (holder int) {
	t.Helper()
	harness.Eventually(t, func() error {
		first, second := both[0].Holds(), both[1].Holds()
		if first == second {
			return fmt.Errorf("held by the first: %v, and by the second: %v", first, second)
		}
		if holder = 0; second {
			holder = 1
		}
		return nil
	})
	return holder
}

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for name, newCache := range sharedCaches {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := harness.NewDatabase(t, harness.OneMember)
			db.Insert("c", `{"_id": 1, "n": 0}`)
			first := db.Pipeline(leased)
			both, cache := [2]*harness.Pipeline{first, first.Twin()}, newCache(t, db)
			cuts := [2]func() func(){cache(both[0]), cache(both[1])}
			delivers := func() {
				t.Helper()
				db.Update("c", `{"_id": 1}`, `{"$inc": {"n": 1}}`)
				first.Replica.WaitEqual("c")
			}

			// Both start at once, and both are ready.
			both[0].LaunchBinary()
			both[1].LaunchBinary()
			both[0].WaitReady()
			both[1].WaitReady()
			h := awaitHolder(t, both)
			both[1-h].WaitLog("Standing by")
			delivers()
			require.Len(t, first.Sink.Messages().Where("operation", "read"), 1)
			require.Zero(t, both[1-h].Metric("input_received"))

			both[h].Kill()
			delivers()
			require.Contains(t, both[1-h].Logs(), "Resuming at")
			both[h].StartBinary()

			h = awaitHolder(t, both)
			thaw := both[h].Freeze()
			delivers()
			thaw()
			both[h].WaitLog("Lost the lease")
			require.Equal(t, 1-h, awaitHolder(t, both))

			h = 1 - h
			cuts[h]()
			both[1-h].WaitHolds()
			sent := both[h].Metric("input_received")
			delivers()
			both[h].WaitLog("Lost the lease")
			require.Zero(t, both[h].Metric("input_received")-sent)
		})
	}
}

func TestAGracefulStopHandsOverAtOnceAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	old := db.Pipeline(`{collections: [c], lease: 1h, checkpoint_interval: 1h}`)
	next := old.Twin()
	old.Start()
	next.Start()
	db.Insert("c", `{"_id": 1}`)
	old.Sink.WaitCount(1)
	old.Stop()
	db.Insert("c", `{"_id": 2}`)
	next.Replica.WaitEqual("c")
	require.Len(t, next.Sink.Messages(), 2)
}

func TestALoneInstanceStopsWithoutItsCacheAndThenGoesOn(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	p := db.Pipeline(leased)
	cut := sharedCaches["file"](t, db)(p)
	p.Start()
	mend := cut()
	p.WaitLog("Lost the lease", "not renewed in time")
	db.Insert("c", `{"_id": 1}`)
	harness.Eventually(t, func() error {
		if p.Ready() == nil || p.Metric("mongodb_cdc_lag_seconds") < 3 {
			return errors.New("it is ready, or shows no lag")
		}
		return nil
	})
	require.Empty(t, p.Sink.Messages())
	mend()
	p.WaitConverged("c")
	p.WaitReady()
}

func TestACacheThatForgetsTheLeaseStillDelivers(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	for _, cache := range []string{"noop: {}", "memory: {default_ttl: 10ms, compaction_interval: 10ms}"} {
		p := db.Pipeline(leased)
		p.Overrides = fmt.Sprintf("cache_resources: [{label: checkpoints, %s}]", cache)
		p.Start()
		harness.Delay(t.Context(), 2*time.Second) // a whole lease
		db.Insert("c", `{}`)
		p.Replica.WaitEqual("c")
		require.NotContains(t, p.Logs(), "Lost the lease", cache)
		p.Stop()
	}
}

func TestARequestThatOutlivesTheLeaseIsOverwritten(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	old := db.Pipeline(leased)
	next := old.Twin()
	cut := sharedCaches["file"](t, db)(old)
	var slow atomic.Bool
	held, land := make(chan struct{}), make(chan struct{})
	old.Sink.Decide(func(ctx context.Context, _ harness.Messages) harness.Verdict {
		if slow.CompareAndSwap(true, false) {
			close(held)
			select {
			case <-land:
			case <-ctx.Done():
			}
		}
		return harness.Accept()
	})
	old.Start()
	next.Start()
	db.Insert("c", `{"_id": 1, "v": "first"}`)
	old.WaitConverged("c")
	slow.Store(true)
	db.Update("c", `{"_id": 1}`, `{"$set": {"v": "stale"}}`)
	<-held

	mend := cut()
	next.WaitHolds()
	db.Update("c", `{"_id": 1}`, `{"$set": {"v": "last"}}`)
	next.WaitConverged("c")
	before := len(old.Sink.Messages())
	close(land)
	require.Contains(t, old.Sink.WaitCount(before + 1)[before].Body, "stale")
	require.Error(t, next.Replica.Diff("c"))

	mend()
	next.WaitLog("Replaying from")
	next.WaitConverged("c")
	require.NoFileExists(t, next.CheckpointFile()+"_replay")
}
