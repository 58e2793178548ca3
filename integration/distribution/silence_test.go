package distribution_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestStatusNamesAConnectionThatGoesSilent(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	proxy := db.Proxy()
	// The stall holds a reply back until the connection has been silenced.
	point := db.FailCommand(harness.Failure{Commands: []string{"listCollections"}, Times: 1, Stall: 3 * time.Second})
	p := harness.NewProcess(t, nil, "status", configFile(t, proxy.MongoURL(), db.Name(), "collections: [c], app_name: "+db.Name()))
	p.Launch()
	point.WaitHit()
	proxy.SilenceOpen()
	point.Off()

	require.Error(t, p.Wait())
	require.Contains(t, p.Logs(), "a proxy or firewall has dropped the connection")
}
