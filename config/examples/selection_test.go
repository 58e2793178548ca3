package examples_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestTenants(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Sibling(db.Name()+"_a").Insert("orders", `{"_id": 1}`)
	example := harness.NewProcess(t, append(db.Env(""), "TENANT_PREFIX="+db.Name()), "run", harness.Example(t, "tenants.yaml"))
	example.Start()
	example.WaitLog(db.Name() + `_a read {"_id":1}`)
	db.Sibling(db.Name()+"_b").Insert("orders", `{"_id": 1}`)
	example.WaitLog(db.Name() + `_b insert {"_id":1}`)
}

func TestFilter(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1, "region": "eu"}`, `{"_id": 2, "region": "overseas"}`)
	example := harness.NewProcess(t, db.Env(""), "run", harness.Example(t, "filter.yaml"))
	example.Start()
	example.WaitLog(`read {"_id":1,"region":"eu"}`)
	db.Update("orders", `{"_id": 1}`, `{"$set": {"region": "overseas"}}`)
	db.Update("orders", `{"_id": 2}`, `{"$set": {"region": "eu"}}`)
	example.WaitLog(`delete {"_id":1}`)
	example.WaitLog(`update {"_id":2,"region":"eu"}`)
	require.NotContains(t, example.Logs(), "overseas")
}

func TestIgnoreUpdates(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("users", `{"_id": 1, "devices": [{"pinged_at": 0}]}`, `{"_id": 2}`)
	example := harness.NewProcess(t, db.Env(""), "run", harness.Example(t, "ignore-updates.yaml"))
	example.Start()
	example.WaitLog(`read {"_id":2}`)
	db.Update("users", `{"_id": 1}`, `{"$set": {"last_seen": 1, "devices.0.pinged_at": 1}}`)
	db.Update("users", `{"_id": 2}`, `{"$set": {"plan": "paid"}}`)
	example.WaitLog(`update {"_id":2,"plan":"paid"}`)
	require.NotContains(t, example.Logs(), `update {"_id":1`)
}
