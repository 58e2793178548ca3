package delivery_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestAClientTimeoutDoesNotEndAnIdleStream(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 0}`)
	// Each idle poll is longer than the timeout, so two of them stand for any number.
	p := pipeline(db, `{stream_snapshot: true, read_max_wait: 2500ms}`)
	p.Setf(`{url: %q}`, db.Server.URL()+"&timeoutMS=2000")
	p.Start()
	p.WaitCopied()
	errors, until := p.Metric("mongodb_cdc_errors_total"), time.Now().Add(4*time.Second)
	p.WaitStored(func(s *checkpoint.State) bool { return s.Position.Time().After(until) })

	db.Insert("c", `{"_id": 1}`)
	require.Equal(t, []string{"read", "insert"}, p.Sink.WaitCount(2).Meta("operation"))
	require.InDelta(t, errors, p.Metric("mongodb_cdc_errors_total"), 0)
}

// The server answers nothing while it scans past writes that are not captured.
// A stall stands for the half million that would outlast the timeout.
func TestAClientTimeoutDoesNotKeepAResumeFromGettingThrough(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, roomy)
	p := pipeline(db, `{}`)
	p.Mark()
	db.Sibling(db.Name()+"_other").Fill("c", 2000, harness.Numbered)
	db.Insert("c", `{"_id": 1}`)

	db.FailCommand(harness.Failure{Commands: []string{"aggregate", "getMore"}, Stall: 1200 * time.Millisecond})
	p.Setf(`{url: %q}`, db.Server.URL()+"&timeoutMS=1000")
	p.Start()
	require.Equal(t, key(1), p.Sink.WaitCount(1)[0].Key())
}

func TestRemovingTheCollectionOfTheCheckpointsEvent(t *testing.T) {
	t.Parallel()
	// The server finds the event missing only when it comes to a later one.
	for name, waiting := range map[string]bool{"with a change waiting": true, "with the next change later": false} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			db.Insert("c", `{"_id": 0}`)
			p := pipeline(db, `{collections: [b, c], stream_snapshot: true}`)
			p.RunFor(1)
			db.Insert("b", `{"_id": 10}`, `{"_id": 11}`)
			p.RunFor(1)

			if waiting {
				db.Insert("c", `{"_id": 1}`)
			}
			p.Set(`{collections: [c]}`)
			p.Start()
			if !waiting {
				p.WaitCaughtUp()
				db.Insert("c", `{"_id": 1}`)
			}
			require.Equal(t, []string{key(0), key(10), key(1)}, p.WaitCaughtUp().Meta("document_key"))
			require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
			require.Zero(t, p.Metric("mongodb_cdc_gaps_total"))
		})
	}
}

func TestADocumentThatCameAndWentWhileStopped(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{}`)
	p.Mark()
	db.Insert("c", harness.Numbered(1))
	increment(db, 1)
	db.Delete("c", `{"_id": 1}`)

	p.Start()
	got := p.WaitCaughtUp()
	require.Equal(t, []string{"insert", "update", "delete"}, got.Meta("operation"))
	require.Equal(t, []string{"", "true", ""}, got.Meta("document_missing"))
	require.NoError(t, p.Replica.Diff("c"))
}

// From 8.0 on, the oplog holds a batched insert in the shape of a transaction.
func TestBatchedWritesAreNoTransaction(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{}`)
	p.Start()
	db.Fill("c", 150, harness.Numbered)
	db.Update("c", `{}`, `{"$inc": {"n": 1}}`)
	db.Delete("c", `{}`)

	got := p.WaitCaughtUp()
	require.Len(t, got.Where("transaction_id", ""), 450)
	require.Equal(t, 450, distinct(got.Meta("event_id")))
}

// The server reports an image that was never kept just as it does an expired one.
func TestAMissingImageStopsTheStreamAndKeepsItsPosition(t *testing.T) {
	db := newDatabase(t)
	db.NeedsVersion(6, 0)
	db.Run(withImages)
	p := pipeline(db, `{document_mode: pre_and_post_images, stream_snapshot: true}`)
	p.Start()
	p.WaitCopied()
	p.Stop()
	db.Insert("c", harness.Numbered(7))
	db.Run(`{"collMod": "c", "changeStreamPreAndPostImages": {"enabled": false}}`)
	increment(db, 7)
	db.Run(`{"collMod": "c", "changeStreamPreAndPostImages": {"enabled": true}}`)

	require.NoError(t, p.Launch())
	p.WaitLog("no image for the update", `\"7\"`, "update_lookup", "expireAfterSeconds")
	p.Sink.WaitCount(1)
	require.Zero(t, p.Metric("mongodb_cdc_errors_total", `kind="lost_position"`))
	require.Zero(t, p.Metric("mongodb_cdc_gaps_total"))
	p.Stop()

	p.Set(`{document_mode: update_lookup}`)
	p.Start()
	require.Equal(t, []string{"insert", "update"}, p.WaitCaughtUp().Meta("operation"))
}

func TestAChangeOfOver16MB(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, roomy)
	modes := []string{`{document_mode: update_lookup}`, `{document_mode: partial_update}`, `{document_mode: change_event}`}
	images := db.Server.AtLeast(6, 0)
	if images {
		db.Run(withImages)
		modes = append(modes, `{document_mode: change_event, full_document: required}`)
	}
	before, after := strings.Repeat("a", 10<<20), strings.Repeat("b", 10<<20)
	db.Insert("c", bson.M{"_id": 1, "field": before})
	marker := pipeline(db, `{}`)
	marker.Mark()
	start, _ := marker.Checkpoint()
	db.Insert("c", `{"_id": 0}`)
	db.Update("c", `{"_id": 1}`, bson.M{"$set": bson.M{"field": after}})
	db.Insert("c", `{"_id": 2}`)

	finish := func(p *harness.Pipeline) harness.Message {
		t.Helper()
		p.Start()
		got := p.WaitCaughtUp()
		p.Stop()
		require.Equal(t, keys(0, 3), got.Meta("document_key"))
		requireHolds(t, got[1].Body, after)
		return got[1]
	}
	for _, mode := range modes {
		p := pipeline(db, mode)
		p.SetCheckpoint(start)
		finish(p)
	}
	if !images {
		return
	}

	// The first reply ends with the first fragment, and the second never comes.
	p := pipeline(db, `{document_mode: pre_and_post_images, checkpoint_interval: 0s}`)
	p.SetCheckpoint(start)
	second := db.FailCommand(harness.Failure{Commands: []string{"getMore"}, Code: codeInternalError})
	p.LaunchBinary()
	second.WaitHit()
	p.WaitStored(func(s *checkpoint.State) bool { return s.LastEvent.Operation == "insert" })
	p.Kill()
	second.Off()
	require.Len(t, p.Sink.Messages(), 1)
	requireHolds(t, finish(p).Meta["document_before"], before)
}

// requireHolds is require.Contains without the megabytes in its report.
func requireHolds(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Fatalf("%d bytes that begin with %.100s lack the whole value", len(text), text)
	}
}
