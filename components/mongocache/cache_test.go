package mongocache

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/cachetest"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

func build(t *testing.T, url, fields string) (*cache, error) {
	conf, err := spec().ParseYAML(fmt.Sprintf("{url: %q, database: state, %s}", url, fields), nil)
	require.NoError(t, err)
	return newCache(conf, service.MockResources())
}

func TestCache(t *testing.T) {
	db, err := localserver.Start(t.Context(), localserver.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	state := db.Client.Database("state")
	open := func(t *testing.T, options, fields string) *cache {
		c, err := build(t, db.URL()+options, fields)
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, c.Close(context.Background())) })
		return c
	}

	t.Run("keyed by _id", func(t *testing.T) { cachetest.Check(t, open(t, "", "collection: a")) })
	t.Run("keyed by a field with no index", func(t *testing.T) { cachetest.Check(t, open(t, "", "collection: b, key_field: k")) })

	t.Run("a record made elsewhere is updated in place and stamped", func(t *testing.T) {
		_, err := state.Collection("c").InsertMany(t.Context(), []bson.M{{"k": "mine", "v": "old"}, {"k": "odd", "v": 7}})
		require.NoError(t, err)
		c := open(t, "", "collection: c, key_field: k, value_field: v")
		require.NoError(t, c.Set(t.Context(), "mine", []byte("new"), nil))
		record, err := state.Collection("c").FindOne(t.Context(), bson.M{"k": "mine"}).Raw()
		require.NoError(t, err)
		assert.Equal(t, bson.TypeObjectID, record.Lookup("_id").Type)
		assert.Equal(t, "new", record.Lookup("v").StringValue())
		assert.WithinDuration(t, time.Now(), record.Lookup("updated_at").Time(), time.Minute)

		_, err = c.Get(t.Context(), "odd")
		require.ErrorContains(t, err, `has no string or binary field "v": check value_field`)
	})

	t.Run("the URL cannot weaken reads or writes", func(t *testing.T) {
		require.NoError(t, state.RunCommand(t.Context(), bson.D{{Key: "profile", Value: 2}}).Err())
		c := open(t, "&readPreference=secondary&readConcernLevel=local&w=1", "collection: d")
		require.NoError(t, c.Set(t.Context(), "k", []byte("v"), nil)) // the set has no secondary
		_, err := c.Get(t.Context(), "k")
		require.NoError(t, err)
		require.NoError(t, state.Collection("system.profile").FindOne(t.Context(), bson.M{"command.find": "d", "command.readConcern.level": "majority"}).Err())

		majorityWrites := func() int64 {
			status, err := state.RunCommand(t.Context(), bson.D{{Key: "serverStatus", Value: 1}}).Raw()
			require.NoError(t, err)
			return status.Lookup("metrics", "getLastError", "wtime", "num").AsInt64() // counts waits for replication
		}
		before := majorityWrites()
		require.NoError(t, c.Set(t.Context(), "k", []byte("w"), nil))
		assert.Greater(t, majorityWrites(), before)
	})

	t.Run("a server that is down fails calls, not the start", func(t *testing.T) {
		require.NoError(t, db.Members[0].Stop(t.Context()))
		c := open(t, "", "collection: d")
		brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := c.Get(brief, "k")
		require.ErrorIs(t, err, context.DeadlineExceeded)

		require.NoError(t, db.Members[0].Start(t.Context()))
		require.EventuallyWithT(t, func(collect *assert.CollectT) {
			value, err := c.Get(t.Context(), "k")
			require.NoError(collect, err)
			require.Equal(collect, "w", string(value))
		}, time.Minute, 50*time.Millisecond)
	})
}

func TestBadFieldsAreNamed(t *testing.T) {
	for fields, want := range map[string]string{
		"collection: ''":                              "collection: ",
		"collection: c, key_field: a.b":               "key_field: ",
		"collection: c, key_field: updated_at":        "key_field: ",
		"collection: c, value_field: $set":            "value_field: ",
		"collection: c, key_field: k, value_field: k": "value_field: must differ",
		"collection: c, password: p":                  "username: ",
	} {
		_, err := build(t, "mongodb://127.0.0.1", fields)
		assert.ErrorContains(t, err, want, fields)
	}
}
