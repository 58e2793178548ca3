package delivery_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func waitMetric(t *testing.T, p *harness.Pipeline, least float64, name string, labels ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := p.Metric(name, labels...); got < least {
			return fmt.Errorf("%s is %v, and not yet %v", name, got, least)
		}
		return nil
	})
}

func TestARejectionNamesItsDocument(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{}`)
	p.Sink.Decide(func(_ context.Context, batch harness.Messages) harness.Verdict {
		if len(batch.Where("document_key", key(7))) > 0 {
			return harness.RejectBatch()
		}
		return harness.Accept()
	})
	p.Start()
	db.Fill("c", 500, harness.Numbered)

	p.WaitLog("level=ERROR", "rejected the insert of document", `$numberInt\":\"7\"`, `collection \"c\"`, "rejected by the sink")
	waitMetric(t, p, 2, "mongodb_cdc_errors_total", `kind="rejected"`)
	waitMetric(t, p, 1, "mongodb_cdc_messages_in_flight")
	waitMetric(t, p, 3, "mongodb_cdc_lag_seconds")
	require.Len(t, p.Sink.WaitCount(499), 499)

	p.Sink.Decide(nil)
	p.WaitConverged("c")
}

func TestProgressCountsWhatIsAcked(t *testing.T) {
	db := newDatabase(t)
	db.Fill("c", 50, harness.Numbered)
	p := pipeline(db, `{stream_snapshot: true, checkpoint_limit: 10}`)
	p.Sink.RejectAfter(20)
	p.Start()
	waitMetric(t, p, 20, "mongodb_cdc_snapshot_documents_done")
	p.WaitLog("rejected the read of document")
	require.InDelta(t, 20, p.Metric("mongodb_cdc_snapshot_documents_done"), 0)
	require.NotContains(t, p.Logs(), "Copied")

	p.Sink.Decide(nil)
	p.WaitLog("Copied collection", "50 of about 50")
	require.InDelta(t, 50, p.Metric("mongodb_cdc_snapshot_documents_done"), 0)
}

func TestEveryStartSaysWhereItBeginsAndWhy(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 1}`)
	p := pipeline(db, `{}`)
	p.Mark()
	p.WaitLog("There is no checkpoint", "fresh start at 20")
	require.NotContains(t, p.Logs(), "level=WARN")

	p.Setf(`{start_at: %q}`, time.Now().Format(time.RFC3339))
	p.Mark()
	p.WaitLog("Resuming at 20", "from the checkpoint")
	p.WaitLog("level=WARN", "start_at is ignored")

	p.Set(`{start_at: null}`)
	require.NoError(t, os.Remove(p.CheckpointFile()))
	p.Mark()
	p.WaitLog("level=WARN", "its backup of 20", "the cache has lost it")
	require.Equal(t, 2, strings.Count(p.Logs(), "this is a fresh start"))
}

func TestACacheThatStoresNothingIsNamed(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{}`)
	p.Overrides = `cache_resources: [{label: checkpoints, noop: {}}]`
	p.Start()
	p.WaitLog("level=WARN", "is not there when it is read back")
}

func TestAnotherPipelinesKeyIsRefused(t *testing.T) {
	db := newDatabase(t)
	db.Insert("a", `{"_id": 1}`)
	db.Insert("b", `{"_id": 1}`)
	p := pipeline(db, `{collections: [a]}`)
	p.Mark()
	before, _ := p.Checkpoint()

	p.Set(`{collections: [b]}`)
	requireRefused(t, p, `belongs to a pipeline that captures \"a\"`, "a checkpoint_key of its own", "start it once with both")
	after, _ := p.Checkpoint()
	require.Equal(t, before, after)

	for _, collections := range []string{"[a, b]", "[b]"} {
		p.Set("collections: " + collections)
		p.Mark()
	}
	p.WaitLog("level=WARN", `\"b\" is new to the checkpoint`)
	p.WaitLog("level=WARN", `\"a\" is no longer captured`)
}

func TestTwoInputsOfOneProcessCannotShareAKey(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{}`)
	input := fmt.Sprintf(`{mongodb_cdc: {url: %q, database: %q, checkpoint_cache: checkpoints, collections: [%%s]}}`, db.Server.URL(), db.Name())
	p.Overrides = fmt.Sprintf(`input: {broker: {inputs: [`+input+`, `+input+`]}}`, "a", "b")
	requireRefused(t, p, "another input of this process", "give each its own checkpoint_key")
}

func TestACheckpointInACapturedCollectionIsQuietWhenIdle(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{collections: null, collection_patterns: [".*"], checkpoint_interval: 0s}`)
	p.Overrides = fmt.Sprintf(`cache_resources: [{label: checkpoints, mongodb: {url: %q, database: %q, collection: positions, key_field: _id, value_field: v}}]`, db.Server.URL(), db.Name())
	began := time.Now()
	p.StartBinary()
	db.Insert("c", `{"_id": 1}`)
	p.Sink.WaitCount(1)

	// Each checkpoint is two writes. The start and the insert give a few, and then one comes in five seconds.
	waitMetric(t, p, 12, "cache_success", `operation="set"`)
	require.Greater(t, time.Since(began), 5*time.Second)
	require.Len(t, p.Sink.Messages(), 1)
}
