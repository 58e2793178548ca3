package connection_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// once keeps the driver's retry from hiding a closed connection.
const once = "&retryReads=false&retryWrites=false"

func open(t *testing.T, db *harness.Database, url string) *mongo.Collection {
	t.Helper()
	client, err := connection.OpenWithShortTimeouts(t, url+"&appName="+db.Name())
	require.NoError(t, err)
	return client.Database(db.Name()).Collection("c")
}

func findOne(ctx context.Context, c *mongo.Collection) error { return c.FindOne(ctx, bson.D{}).Err() }

// The scenarios take turns, since some disturb the whole server.
func TestEveryRoundTripEnds(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	ctx := t.Context()

	t.Run("a silent connection is closed, and the next request works", func(t *testing.T) {
		proxy := db.Proxy()
		c := open(t, db, proxy.MongoURL()+once)
		proxy.SilenceOpen()
		require.ErrorContains(t, findOne(ctx, c), "a proxy or firewall has dropped the connection")
		require.NoError(t, findOne(ctx, c))
	})
	t.Run("the driver retries a write past it, also with a long timeoutMS and one connection", func(t *testing.T) {
		proxy := db.Proxy()
		c := open(t, db, proxy.MongoURL()+"&timeoutMS=3600000&maxPoolSize=1")
		proxy.SilenceOpen()
		_, err := c.InsertOne(ctx, bson.M{"_id": 2})
		require.NoError(t, err)
	})
	t.Run("a large request on a silent connection ends", func(t *testing.T) {
		proxy := db.Proxy()
		c := open(t, db, proxy.MongoURL()+once)
		proxy.SilenceOpen()
		_, err := c.InsertOne(ctx, bson.M{"text": strings.Repeat("x", 1<<20)})
		require.ErrorContains(t, err, "has not replied")
	})
	t.Run("a frozen server ends a request, and a handshake", func(t *testing.T) {
		c := open(t, db, db.Server.URL()+once)
		harness.Freeze(t, db.Server.Members[0].Server)
		require.ErrorContains(t, findOne(ctx, c), "it is frozen, or the network to it is down")
		_, err := connection.OpenWithShortTimeouts(t, db.Server.URL())
		require.ErrorContains(t, err, "cannot reach MongoDB")
	})
	t.Run("a request that shows no progress gets twice the time at each try", func(t *testing.T) {
		c := open(t, db, db.Server.URL()+once)
		defer db.FailCommand(harness.Failure{Commands: []string{"find"}, Stall: 3500 * time.Millisecond}).Off()
		require.ErrorContains(t, findOne(ctx, c), "the next request may take 2s")
		require.ErrorContains(t, findOne(ctx, c), "the next request may take 4s")
		require.NoError(t, findOne(ctx, c))
	})
	t.Run("timeoutMS or an asked-for wait takes the place of that limit", func(t *testing.T) {
		defer db.FailCommand(harness.Failure{Commands: []string{"find"}, Stall: 2 * time.Second}).Off()
		require.NoError(t, findOne(ctx, open(t, db, db.Server.URL()+once+"&timeoutMS=60000")))
		require.NoError(t, findOne(connection.Awaiting(ctx, 2*time.Second), open(t, db, db.Server.URL()+once)))
		require.True(t, mongo.IsTimeout(findOne(ctx, open(t, db, db.Server.URL()+once+"&timeoutMS=700"))))
	})
	t.Run("a large reply on a slow link arrives", func(t *testing.T) {
		db.Insert("c", bson.M{"_id": "large", "text": strings.Repeat("x", 3<<20)})
		proxy := db.Proxy()
		c := open(t, db, proxy.MongoURL()+once)
		proxy.Throttle(1 << 20)
		require.NoError(t, c.FindOne(ctx, bson.M{"_id": "large"}).Err())
	})
}

func TestAScanThatAdvancesIsNotCutOff(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.Secure)
	db.Fill("c", 80, harness.Numbered)
	c := open(t, db, db.Server.URLAs(db.NewUser("secret", "read"))+once)

	began := time.Now()
	require.ErrorIs(t, c.FindOne(t.Context(), bson.M{"$where": "sleep(50) || false"}).Err(), mongo.ErrNoDocuments)
	require.Greater(t, time.Since(began), 3*time.Second, "the scan must outlast the reply timeout")
}
