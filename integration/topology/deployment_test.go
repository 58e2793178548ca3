package topology_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
)

// keepBusy gives the oplog an entry at whatever position an idle deployment has.
func keepBusy(t *testing.T, db *harness.Database) {
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for tick := time.Tick(20 * time.Millisecond); t.Context().Err() == nil; <-tick {
			_, _ = db.Collection("uncaptured").InsertOne(t.Context(), bson.M{})
		}
	}()
}

func TestACorrectedURLSendsWhatWasMissed(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.Secure)
	empty := harness.NewDatabase(t, cluster).Sibling(db.Name())
	wrong, right := fmt.Sprintf(`{url: %q}`, empty.Server.URL()), fmt.Sprintf(`{url: %q}`, db.Server.URL())
	keepBusy(t, db)
	db.Fill("c", 3, harness.Numbered)
	resumed, fresh := startCopied(db, `{}`), pipeline(db, wrong)
	resumed.Stop()
	db.Insert("c", `{"_id": "missed"}`)
	db.Delete("c", `{"_id": 1}`)
	later := time.Now().Add(time.Second)

	resumed.Setf("%s", wrong)
	resumed.Start()
	fresh.Start()
	resumed.WaitLog("every delete is held back")
	for _, p := range []*harness.Pipeline{resumed, fresh} {
		p.WaitStored(func(s *checkpoint.State) bool { return s.Position.Time().After(later) })
		p.Stop()
		p.Setf("%s", right)
		p.Start()
		p.WaitConverged("c")
	}
	// A second sweep may repeat it.
	require.Equal(t, []string{`{"_id":{"$numberInt":"1"}}`}, slices.Compact(resumed.Sink.Messages().Where("operation", "delete").Meta("document_key")))
}

func TestAnOutOntoTheOnlyCollectionIsNotAnotherDeployment(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.Secure)
	db.Fill("c", 3, harness.Numbered)
	p := startCopied(db, `{}`)
	p.Stop()
	db.Run(`{"aggregate": "c", "pipeline": [{"$limit": 1}, {"$out": "c"}], "cursor": {}}`)

	p.Start()
	if !db.Server.AtLeast(6, 0) {
		// The event does not say which collection it has replaced.
		p.WaitLog("every delete is held back")
		return
	}
	p.WaitConverged("c")
	require.Zero(t, p.Metric("mongodb_cdc_gaps_total"))
}
