package messages_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestCollectionPatterns(t *testing.T) {
	db := newDatabase(t)
	for _, name := range []string{"c", "log_1", "log_x", "log_1_old", "my_log_1", "system.js"} {
		db.Insert(name, `{"_id":"old"}`)
	}
	db.Run(`{"create":"log_2","viewOn":"c"}`)
	p := pipeline(db, `{stream_snapshot: true, collection_patterns: ['log_\d+', 'sys.*', '(?i)É.']}`)
	p.Start()
	require.ElementsMatch(t, []string{"c", "log_1"}, p.Sink.WaitCount(2).Meta("collection"))

	for _, name := range []string{"log_x", "log_1_old", "my_log_1", "system.js", "log_3\n", "log_3", "éé", "log_1", "c"} {
		db.Insert(name, `{"_id":"new"}`)
	}
	require.Equal(t, []string{"log_3", "éé", "log_1", "c"}, p.WaitCaughtUp()[2:].Meta("collection"))
}

func TestALongListOfNamesCapturesJustThose(t *testing.T) {
	db := newDatabase(t)
	var names []string
	for i := range 40 {
		names = append(names, fmt.Sprint("n.", i))
	}
	p := pipeline(db, fmt.Sprintf(`{collections: [%s]}`, strings.Join(names, ", ")))
	p.Start()
	for _, name := range append([]string{"a", "n.40", "nx1", "N.2"}, names...) {
		db.Insert(name, key)
	}
	require.Equal(t, names, p.WaitCaughtUp().Meta("collection"))
}

func TestAMatchThatAppearsWhileStoppedArrivesOnce(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{collections: null, stream_snapshot: true, collection_patterns: ['log_.*']}`)
	p.Start()
	p.Stop()
	db.Insert("log_1", key)
	p.Start()
	p.WaitConverged("log_1")
	want := []string{"insert"}
	if !db.Server.AtLeast(6, 0) {
		// No event shows its creation, and no other collection shows that the position is this deployment's.
		want = append(want, "read")
	}
	require.Equal(t, want, p.Sink.WaitCount(len(want)).Meta("operation"))
}

func TestCaptureSettingsThatAreRefused(t *testing.T) {
	db := newDatabase(t)
	for fields, want := range map[string]string{
		`{collection_patterns: ['(']}`:                              "collection_patterns",
		`{collections: []}`:                                         "name at least one collection",
		`{start_at: yesterday}`:                                     "is not an RFC 3339 time",
		`{start_at: "2999-01-01T00:00:00Z"}`:                        "is in the future",
		`{start_at: "2020-01-01T00:00:00Z", stream_snapshot: true}`: "cannot be set beside stream_snapshot",
	} {
		require.ErrorContains(t, pipeline(db, fields).Launch(), want)
	}
}

// nextSecond returns a whole second that is after every write so far, and no later than any to come.
func nextSecond(t *testing.T, db *harness.Database) string {
	t.Helper()
	at := time.Unix(int64(db.Now().T)+1, 0)
	harness.Eventually(t, func() error {
		if time.Now().Before(at) {
			return errors.New("the second has not begun")
		}
		return nil
	})
	return at.In(time.FixedZone("", 2*60*60)).Format(time.RFC3339)
}

func TestStartAtAppliesToAFreshStartOnly(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id":"before"}`)
	p := pipeline(db, ``)
	p.Setf(`{start_at: %q}`, nextSecond(t, db))
	db.Insert("c", `{"_id":"after"}`)
	p.Start()
	require.Equal(t, []string{`{"_id":"after"}`}, p.WaitCaughtUp().Bodies())
	p.Stop()

	db.Insert("c", `{"_id":"later"}`)
	p.Start()
	require.Equal(t, []string{`{"_id":"after"}`, `{"_id":"later"}`}, p.WaitCaughtUp().Bodies())
}

func TestStartAtBeforeAnOplogThatHasNeverRolled(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", key)
	p := pipeline(db, `{start_at: "2020-01-01T00:00:00Z"}`)
	requireRefused(t, p, "start_at", "before the start of the oplog")
	require.NoFileExists(t, p.CheckpointFile())
}

func TestStartAtBeforeAnOplogThatHasRolled(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.TinyOplog)
	p := pipeline(db, `{on_unresumable_position: reset}`)
	p.Setf(`{start_at: %q}`, time.Unix(int64(db.Now().T), 0).Format(time.RFC3339))
	db.Insert("c", key)
	db.RollOplog()
	requireRefused(t, p, "start_at", "before the start of the oplog")
	require.NoFileExists(t, p.CheckpointFile())
}
