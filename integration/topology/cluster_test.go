package topology_test

import (
	"fmt"
	"sync"
	"testing"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

// One cluster serves every test, also those that need a login.
var cluster = localserver.Options{Topology: localserver.TwoShards, Secure: true}

// newSharded makes t parallel, and gives it a database whose collection "c" has
// this shard key. It lies on shard0, and has images if the server keeps any.
func newSharded(t *testing.T, key string) *harness.Database {
	t.Helper()
	t.Parallel()
	db := harness.NewDatabase(t, cluster)
	db.Admin(fmt.Sprintf(`{"enableSharding": %q, "primaryShard": "shard0"}`, db.Name()))
	if db.Server.AtLeast(6, 0) {
		db.Run(`{"create": "c", "changeStreamPreAndPostImages": {"enabled": true}}`)
	}
	if key != "" {
		shard(db, key)
	}
	return db
}

func shard(db *harness.Database, key string) {
	db.Admin(fmt.Sprintf(`{"shardCollection": "%s.c", "key": %s}`, db.Name(), key))
}

// migrating lets one chunk move at a time, which is all that a shard allows.
var migrating sync.Mutex

// moveFrom moves the keys from this one on to shard1.
func moveFrom(db *harness.Database, key string) {
	migrating.Lock()
	defer migrating.Unlock()
	db.Admin(fmt.Sprintf(`{"split": "%s.c", "middle": %s}`, db.Name(), key))
	db.MoveChunk("c", key, "shard1")
}

// newByZone is newSharded with zones below 100 on shard0, and the rest on shard1.
func newByZone(t *testing.T) *harness.Database {
	t.Helper()
	db := newSharded(t, `{"zone": 1}`)
	moveFrom(db, `{"zone": 100}`)
	return db
}

func zoneKey(zone, id int) string {
	return fmt.Sprintf(`{"zone":{"$numberInt":"%d"},"_id":{"$numberInt":"%d"}}`, zone, id)
}
