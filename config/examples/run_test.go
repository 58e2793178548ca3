package examples_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The demo runs stdout.yaml. The others are run by the tests of their topics.
func TestBeforeAndAfter(t *testing.T) {
	db := harness.NewDatabase(t, harness.OneMember)
	db.NeedsVersion(6, 0)
	db.Run(`{"create": "orders", "changeStreamPreAndPostImages": {"enabled": true}}`)
	example := harness.NewProcess(t, db.Env("orders"), "run", harness.Example(t, "before-and-after.yaml"))
	example.Start()

	db.Insert("orders", `{"_id": 9007199254740993, "n": 1}`)
	db.Update("orders", `{}`, `{"$set": {"n": 2}}`)
	db.Delete("orders", `{}`)
	example.WaitLog(`{"after":{"_id":9007199254740993,"n":1},"before":null,"operation":"insert"}`)
	example.WaitLog(`{"after":{"_id":9007199254740993,"n":2},"before":{"_id":9007199254740993,"n":1},"operation":"update"}`)
	example.WaitLog(`{"after":null,"before":{"_id":9007199254740993,"n":2},"operation":"delete"}`)
	require.NoError(t, example.Terminate())
}
