package distribution_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestConnectExampleLacksOnlyItsEncoder(t *testing.T) {
	t.Parallel()
	env := []string{"MONGO_URL=mongodb://127.0.0.1", "MONGO_DATABASE=shop", "MONGO_COLLECTION=orders"}
	lint := harness.NewProcess(t, env, "lint", harness.Example(t, "connect/schema-registry.yaml"))
	lint.Launch()
	require.Error(t, lint.Wait())
	assert.Equal(t, 1, strings.Count(lint.Logs(), "\n"), lint.Logs())
	assert.Contains(t, lint.Logs(), "schema_registry_encode")
}

func TestCheckpointsInTheCapturedDatabaseDoNotFeedBack(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1}`)
	// As after an earlier run: the collection is there for the first copy to find.
	db.Insert("state", `{"_id": "another pipeline", "value": ""}`)
	p := db.Pipeline(`{collection_patterns: [".*"], stream_snapshot: true}`)
	p.Overrides = `cache_resources: [{label: checkpoints, mongodb: {collection: state, database: ` + db.Name() + `, url: "` + db.Server.URL() + `"}}]`
	p.StartBinary() // has written a checkpoint by the time it is ready
	p.Sink.WaitCount(1)
	db.Insert("orders", `{"_id": 2}`)
	p.Sink.WaitCount(2)
	p.Stop() // writes another

	p.StartBinary()
	db.Insert("orders", `{"_id": 3}`)
	messages := p.Sink.WaitCount(3)
	assert.Equal(t, []string{"orders", "orders", "orders"}, messages.Meta("collection"))
	assert.Equal(t, []string{"read", "insert", "insert"}, messages.Meta("operation"))

	in := statusOf(t, nil, p.ConfigFile()).only(t)
	assert.True(t, in.Checkpoint.Stored)
	assert.Len(t, in.Collections, 1)
}
