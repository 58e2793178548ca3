package messages_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// restructure renames "c" away, renames another collection onto it, and drops it and the database.
func restructure(t *testing.T, db *harness.Database, p *harness.Pipeline) {
	rename := func(from, to string) {
		db.Admin(fmt.Sprintf(`{"renameCollection":"%s.%s","to":"%[1]s.%[3]s"}`, db.Name(), from, to))
	}
	db.Insert("c", `{"_id":"first"}`)
	rename("c", "archive")
	rename("archive", "c")
	require.NoError(t, db.Collection("c").Drop(t.Context()))
	db.Insert("uncaptured", key)
	require.NoError(t, db.Drop(t.Context()))
	db.Insert("c", `{"_id":"last"}`)
	p.Sink.WaitFor(func(m harness.Message) bool { return m.Key() == `{"_id":"last"}` })
}

func TestControlEventsReportDropsAndRenames(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{control_events: true}`)
	p.Start()
	restructure(t, db, p)

	got := p.Sink.Messages()
	require.Equal(t, []string{"insert", "rename", "rename", "drop", "drop_database", "insert"}, got.Meta("operation"))
	require.Equal(t, []string{"c", "c", "c", "c", "", "c"}, got.Meta("collection"))
	require.Equal(t, len(got), distinct(got.Meta("event_id")))
	for i, want := range []string{
		`{"operation":"rename","database":"shop","collection":"c","from":{"database":"shop","collection":"c"},"to":{"database":"shop","collection":"archive"}}`,
		`{"operation":"rename","database":"shop","collection":"c","from":{"database":"shop","collection":"archive"},"to":{"database":"shop","collection":"c"}}`,
		`{"operation":"drop","database":"shop","collection":"c"}`,
		`{"operation":"drop_database","database":"shop"}`,
	} {
		control := got[1+i]
		require.Equal(t, want, strings.ReplaceAll(control.Body, db.Name(), "shop"))
		require.NotContains(t, control.Meta, "document_key")
		require.Nil(t, control.Schema)
		require.True(t, operationTime(t, control).After(operationTime(t, got[i])))
	}
}

func TestControlEventsAreOffByDefault(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, ``)
	p.Start()
	restructure(t, db, p)
	require.Equal(t, []string{"insert", "insert"}, p.Sink.Messages().Meta("operation"))
}

func TestAControlEventFollowsTheAcksOfEarlierMessages(t *testing.T) {
	db := newDatabase(t)
	db.Fill("c", 40, func(i int) any { return bson.M{"_id": i} })
	p := pipeline(db, `{control_events: true, stream_snapshot: true, read_batch_size: 5}`)
	p.MaxInFlight = 16
	// Documents are slow, and each batch of them fails once. Control events would overtake them if they could.
	var tried sync.Map
	p.Sink.Decide(func(ctx context.Context, batch harness.Messages) harness.Verdict {
		if batch[0].Key() == "" {
			return harness.Accept()
		}
		harness.Delay(ctx, 30*time.Millisecond)
		if _, again := tried.LoadOrStore(batch[0].Meta["event_id"], true); !again {
			return harness.RejectBatch()
		}
		return harness.Accept()
	})
	p.Start()
	end := p.Sink.WaitFor(func(m harness.Message) bool { return m.Operation() == "snapshot_end" })
	db.Fill("c", 20, func(i int) any { return bson.M{"_id": 100 + i} })
	require.NoError(t, db.Collection("c").Drop(t.Context()))

	got := p.Sink.WaitCount(63)
	require.Equal(t, []string{"snapshot_start", "read", "snapshot_end", "insert", "drop"}, slices.Compact(got.Meta("operation")))
	for _, m := range []harness.Message{got[0], end} {
		want := fmt.Sprintf(`{"operation":%q,"database":%q,"collection":"c","reason":"initial","complete":true,"started_at":%s}`,
			m.Operation(), db.Name(), got[0].Meta["operation_time"])
		require.Equal(t, want, m.Body)
		require.Equal(t, "initial", m.Meta["snapshot_reason"])
	}
	for _, read := range got.Where("operation", "read") {
		require.False(t, operationTime(t, read).Before(operationTime(t, got[0])), "a sweep by started_at would remove it")
	}
}

func TestControlEventsOfAnEmptyFilteredBackfill(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", key)
	p := pipeline(db, `{control_events: true, backfills: [{id: none, collection: c, filter: '{"n": 1}'}]}`)
	p.Start()
	got := p.Sink.WaitCount(2)
	require.Equal(t, []string{"snapshot_start", "snapshot_end"}, got.Meta("operation"))
	require.Contains(t, got[1].Body, `"reason":"backfill","backfill":"none","complete":false`)
}
