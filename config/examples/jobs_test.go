package examples_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestRequests(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	example := harness.NewProcess(t, db.Env(""), "run", harness.Example(t, "requests.yaml"))
	db.Insert("orders", `{"_id": 0}`)
	example.Start()
	example.WaitLog(`read {"_id":0}`)
	db.Insert("orders", `{"_id": 1, "status": "paid"}`, `{"_id": 2, "status": "open"}`)

	status, reply := example.Request(`{"action": "copy", "collection": "orders", "filter": {"status": {"$like": "o"}}}`)
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, reply, "unknown operator: $like")

	status, reply = example.Request(`{"action": "copy", "collection": "orders", "filter": {"status": "open"}}`)
	require.Equal(t, http.StatusOK, status)
	require.JSONEq(t, `{"stored": true}`, reply)
	example.WaitLog(`read {"_id":2,"status":"open"}`)
	require.NotContains(t, example.Logs(), `read {"_id":1`)
	require.NoError(t, example.Terminate())
}

func TestNightly(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	example := harness.NewProcess(t, db.Env(""), "run", harness.Example(t, "nightly.yaml"))
	var want string
	run := func(adds ...string) {
		t.Helper()
		example.Launch()
		require.Zero(t, example.ExitCode())
		written, err := os.ReadFile(filepath.Join(example.Dir, "orders.jsonl"))
		require.NoError(t, err)
		want += strings.Join(append(adds, ""), "\n")
		require.Equal(t, want, string(written))
	}
	db.Insert("orders", `{"_id": 1}`)
	run(`{"operation":"read","document":{"_id":1}}`)
	db.Insert("orders", `{"_id": 2}`)
	db.Delete("orders", `{"_id": 1}`)
	run(`{"operation":"insert","document":{"_id":2}}`, `{"operation":"delete","document":{"_id":1}}`)
	run()
	require.NotRegexp(t, "level=(warn|error)", example.Logs())
}
