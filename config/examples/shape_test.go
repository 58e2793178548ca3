package examples_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestIncludeFields(t *testing.T) {
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("users", `{"_id":1,"name":"A","ssn":"123","address":{"city":"Oslo","street":"x"},"cards":[{"kind":"visa","pan":"4111"}]}`)
	example := harness.NewProcess(t, db.Env("users"), "run", harness.Example(t, "include-fields.yaml"))
	example.Start()
	example.WaitLog(`{"_id":1,"name":"A","address":{"city":"Oslo"},"cards":[{"kind":"visa"}]}`)
	require.NoError(t, example.Terminate())
}

func TestTableSchema(t *testing.T) {
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("products", `{"_id":1,"price":10}`, `{"_id":2,"price":9.5,"stock":{"oslo":3}}`)
	example := harness.NewProcess(t, db.Env("products"), "run", harness.Example(t, "table-schema.yaml"))
	example.Start()
	example.WaitLog(`{"columns":["_id INT32 NOT NULL","price FLOAT64","stock MAP"],"row":{"_id":1,"price":10}}`)
	require.NoError(t, example.Terminate())
}
