package examples_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The examples that are not run here are run by the tests of their topics.

func TestStdoutPrintsDocumentsAsTheyAreStored(t *testing.T) {
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("a&b", `{"_id": 9007199254740993, "z": 1.0, "a": "100%s"}`)
	example := harness.NewProcess(t, db.Env("a&b"), "run", harness.Example(t, "stdout.yaml"))
	example.Start()
	example.WaitLog(`{"collection":"a&b","document":{"_id":9007199254740993,"z":1.0,"a":"100%s"},"operation":"read"}`)
	require.NoError(t, example.Terminate())

	db.Update("a&b", `{}`, `{"$set": {"z": 2}}`)
	db.Delete("a&b", `{}`)
	example.Start()
	example.WaitLog(`{"collection":"a&b","document":{"_id":9007199254740993},"document_missing":"true","operation":"update"}`)
	example.WaitLog(`{"collection":"a&b","document":{"_id":9007199254740993},"operation":"delete"}`)
}

func TestBeforeAndAfter(t *testing.T) {
	db := harness.NewDatabase(t, harness.OneMember)
	db.NeedsVersion(6, 0)
	db.Run(`{"create": "orders", "changeStreamPreAndPostImages": {"enabled": true}}`)
	example := harness.NewProcess(t, db.Env("orders"), "run", harness.Example(t, "before-and-after.yaml"))
	example.Start()

	db.Insert("orders", `{"_id": 9007199254740993, "n": 1, "a": 1.0}`)
	db.Update("orders", `{}`, `{"$set": {"n": 2}}`)
	db.Delete("orders", `{}`)
	example.WaitLog(`{"after":{"_id":9007199254740993,"n":1,"a":1.0},"before":null,"operation":"insert"}`)
	example.WaitLog(`{"after":{"_id":9007199254740993,"n":2,"a":1.0},"before":{"_id":9007199254740993,"n":1,"a":1.0},"operation":"update"}`)
	example.WaitLog(`{"after":null,"before":{"_id":9007199254740993,"n":2,"a":1.0},"operation":"delete"}`)
	require.NoError(t, example.Terminate())
}
