package harness_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestReplicaFollowsTheSourceAndShowsWhereItDoesNot(t *testing.T) {
	for _, mode := range []string{"document_mode: update_lookup", "document_mode: partial_update", "json_marshal_mode: relaxed"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			db := harness.NewDatabase(t, harness.OneMember)
			db.Insert("a", `{"_id": 1, "n": {"$numberLong": "1"}, "list": [{"x": 1}, 2], "sub": {"gone": true}}`, `{"_id": 2}`)
			p := db.Pipeline("{collections: [a], stream_snapshot: true, " + mode + "}")
			p.Start()
			p.Sink.WaitCount(2)

			db.Update("a", `{"_id": 1}`, `{"$set": {"list.0.y": 2, "list.4": 5, "z": 1, "new.deep": 1}, "$unset": {"sub.gone": 1}}`)
			db.Delete("a", `{"_id": 2}`)
			db.Insert("a", `{"_id": 3}`)
			p.WaitConverged("a")
			require.Len(t, p.Replica.Keys("a"), 2)

			p.Stop()
			db.Update("a", `{"_id": 1}`, `{"$set": {"list.0.x": "fresh"}}`)
			db.Delete("a", `{"_id": 3}`)
			diff := p.Replica.Diff("a")
			require.ErrorContains(t, diff, "lacks 1 of them as they are, and holds 2 that are stale or gone")
			require.ErrorContains(t, diff, `"fresh"`)
		})
	}
}
