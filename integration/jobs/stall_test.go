package jobs

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestEachComponentGetsPastASilentConnection(t *testing.T) {
	db := newDatabase(t)
	proxy := db.Proxy()
	behindProxy := func(component string) string { return component + ".url=" + proxy.MongoURL() }
	var r receiver
	dispatcher := r.dispatchByExample(t, db, "10s", behindProxy("input.mongodb_outbox"))
	staging := example(t, db, "outbox.yaml", behindProxy("output.mongodb_outbox"))
	caching := example(t, db, "audit-watch.yaml", behindProxy("cache_resources.0.mongodb"), "output.mongodb_audit.collection=direct")
	caching.Env = append(caching.Env, "MONGO_COLLECTION=cached")
	auditing := example(t, db, "audit-watch.yaml", behindProxy("output.mongodb_audit"))
	for _, p := range []*harness.Process{dispatcher, staging, caching, auditing} {
		p.Start()
	}
	api := serveAudit(t, db, behindProxy("pipeline.processors.0.mongodb_audit_trail"))
	flow := func(id int) {
		began := time.Now()
		db.Insert("orders", bson.M{"_id": id, "v": 1})
		db.Insert("cached", bson.M{"_id": id})
		harness.Eventually(t, func() error {
			if answer := api.get("0", "v", ""); answer.status != http.StatusOK {
				return errors.New(answer.body)
			}
			return nil
		})
		r.wait(t, id+1)
		waitCount(t, db, audit, bson.M{}, id+1)
		waitCount(t, db, "cdc_change_stream_checkpoints", bson.M{"_id": "audit:cached", "updated_at": bson.M{"$gt": began}}, 1)
	}
	flow(0)

	proxy.SilenceOpen()
	flow(1)
	for _, p := range []*harness.Process{dispatcher, staging, auditing} {
		p.WaitLog("has dropped the connection")
	}
}

// The fail point is the server's only one, so this test has a server of its own.
func TestAHungDispatcherLosesItsLease(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.OneMember)
	stage := newStager(t, db, "")
	var first, second receiver
	hung := first.dispatchByExample(t, db, "1s", "input.mongodb_outbox.app_name="+db.Name())
	standby := second.dispatchByExample(t, db, "1s")
	hung.Start()
	standby.Start()
	standby.WaitLog("Standing by")

	// Each look at the outbox starts with an update, which the lease never uses.
	db.FailCommand(harness.Failure{Commands: []string{"update"}, Stall: 10 * time.Second}).WaitHit()
	require.NoError(t, stage("a", "b"))

	require.Equal(t, []string{"a", "b"}, second.wait(t, 2))
	hung.WaitLog("is not renewed until it does")
	require.NotContains(t, hung.Logs(), "Cannot dispatch", "the lease was lost before the round trip timed out")
}

func TestReadsSlowerThanTheLeaseStillDispatch(t *testing.T) {
	db := newDatabase(t)
	require.NoError(t, newStager(t, db, "")("a"))
	db.FailCommand(harness.Failure{Commands: []string{"update"}, Stall: 1500 * time.Millisecond})
	var r receiver
	r.dispatchHere(t, db, "lease: 500ms")
	require.Equal(t, []string{"a"}, r.wait(t, 1))
}

func TestTheLogNamesTheRecordThatAnOutputSitsOn(t *testing.T) {
	db := newDatabase(t)
	require.NoError(t, newStager(t, db, "")("awaited"))
	hang, release := context.WithCancel(t.Context())
	defer release()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-hang.Done() }))
	t.Cleanup(server.Close)
	dispatcher := example(t, db, "outbox-dispatch.yaml")
	dispatcher.Env = append(dispatcher.Env, "DISPATCH_URL="+server.URL, "DISPATCH_LEASE=500ms")
	dispatcher.Start()

	dispatcher.WaitLog("neither taken nor rejected")
	require.Regexp(t, `neither taken nor rejected .* MessageId \W*awaited`, dispatcher.Logs())
}
