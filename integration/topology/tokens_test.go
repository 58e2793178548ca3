package topology_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// resumeFromData has a pipeline resume after the event that change makes, from its
// token's _data alone, as earlier releases stored it.
func resumeFromData(t *testing.T, db *harness.Database, fields string, change func()) {
	t.Helper()
	db.Run(`{"create": "later"}`)
	opts := options.ChangeStream()
	if db.Server.AtLeast(6, 0) {
		opts.SetShowExpandedEvents(true)
	}
	stream, err := db.Watch(t.Context(), bson.A{bson.M{"$match": bson.M{"ns.coll": "c"}}}, opts)
	require.NoError(t, err)
	defer stream.Close(t.Context())
	change()
	require.True(t, stream.Next(t.Context()), stream.Err())
	token := stream.Current.Lookup("_id").Document()
	db.Insert("later", `{"_id": 1}`)

	bare := pipeline(db, fields)
	stored, err := json.Marshal(map[string]string{"_data": token.Lookup("_data").StringValue()})
	require.NoError(t, err)
	bare.SetCheckpoint(string(stored))
	bare.Start()
	got := bare.WaitCaughtUp()
	require.Len(t, got.Where("collection", "later"), 1)
	require.LessOrEqual(t, len(got), 2, "only the token's own event may be repeated")
	require.Zero(t, bare.Metric("mongodb_cdc_errors_total"))
	require.Zero(t, bare.Metric("mongodb_cdc_gaps_total"))
}

// restartAfter stops a pipeline with the event of change as its last, and starts it again.
func restartAfter(t *testing.T, db *harness.Database, fields string, change func()) {
	t.Helper()
	p := pipeline(db, fields)
	p.Mark()
	change()
	db.Insert("later", `{"_id": 2}`)
	p.RunFor(1)
	p.Start()
	got := p.WaitCaughtUp()
	require.Len(t, got, 2)
	require.Equal(t, "later", got.Meta("collection")[1])
	require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
}

const twoCollections = `{collections: [c, later], stream_snapshot: false, control_events: true, read_batch_size: 1, checkpoint_limit: 1}`

func TestResumingAfterAKeyOfAnyNumericType(t *testing.T) {
	t.Parallel()
	for _, id := range []string{`1.5`, `2.0`, `-0.0`, `1e300`, `{"$numberLong": "7"}`, `{"$numberDecimal": "1.10"}`, `{"$numberDecimal": "1E+6000"}`, `{"a": 0.1, "b": {"$numberLong": "1"}}`} {
		t.Run(id, func(t *testing.T) {
			db := harness.NewDatabase(t, harness.OneMember)
			db.Run(`{"create": "c"}`)
			doc := fmt.Sprintf(`{"_id": %s}`, id)
			resumeFromData(t, db, twoCollections, func() { db.Insert("c", doc) })
			restartAfter(t, db, twoCollections, func() { db.Delete("c", doc) })
		})
	}
}

func TestResumingAfterAFractionalShardKey(t *testing.T) {
	db := newSharded(t, `{"lat": 1}`)
	resumeFromData(t, db, twoCollections, func() { db.Insert("c", `{"_id": 1, "lat": 10.25}`) })
	restartAfter(t, db, twoCollections, func() { db.Insert("c", `{"_id": 2, "lat": 10.25}`) })
}

// The token of such an event holds its description.
func TestResumingAfterAnIndexIsCreated(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.NeedsVersion(6, 0)
	db.Run(`{"create": "c"}`)
	resumeFromData(t, db, twoCollections, func() {
		db.Run(`{"createIndexes": "c", "indexes": [{"name": "i", "key": {"n": 1.0}, "partialFilterExpression": {"n": {"$gt": 0.5}}}]}`)
	})
	restartAfter(t, db, twoCollections, func() { db.Run(`{"drop": "c"}`) })
}
