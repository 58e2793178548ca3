// Package jobs tests the outbox, the inbox and the audit trail against real
// servers, through the shipped examples and the real binary where it can.
package jobs

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	_ "github.com/mongocdc/mongocdc/components/audit"
	_ "github.com/mongocdc/mongocdc/components/outbox"
	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func newDatabase(t *testing.T) *harness.Database {
	t.Parallel()
	return harness.NewDatabase(t, harness.OneMember)
}

// example prepares a shipped example for the collection "orders". Each setting is a path=value.
func example(t *testing.T, db *harness.Database, name string, settings ...string) *harness.Process {
	args := []string{"run"}
	for _, setting := range settings {
		args = append(args, "--set", setting)
	}
	env := db.Env("orders")
	if !db.Server.AtLeast(6, 0) {
		env = append(env, "FULL_DOCUMENT=default")
	}
	return harness.NewProcess(t, env, append(args, harness.Example(t, name))...)
}

// stream runs a pipeline in this process until the test ends.
func stream(t *testing.T, build func(*service.StreamBuilder)) {
	builder := service.NewStreamBuilder()
	require.NoError(t, builder.SetLoggerYAML("level: none"))
	build(builder)
	s, err := builder.Build()
	require.NoError(t, err)
	var running errgroup.Group
	running.Go(func() error { return s.Run(context.Background()) })
	t.Cleanup(func() {
		require.NoError(t, s.StopWithin(harness.Patience))
		require.NoError(t, running.Wait())
	})
}

// component is the YAML of a component that keeps its records in db.
func component(db *harness.Database, name, fields string) string {
	return fmt.Sprintf("%s: {url: %q, database: %q, app_name: %[3]q, %s}", name, db.Server.URL(), db.Name(), fields)
}

func count(t *testing.T, db *harness.Database, collection string, filter bson.M) int {
	n, err := db.Collection(collection).CountDocuments(t.Context(), filter)
	require.NoError(t, err)
	return int(n)
}

func waitCount(t *testing.T, db *harness.Database, collection string, filter bson.M, atLeast int) {
	t.Helper()
	harness.Eventually(t, func() error {
		if n := count(t, db, collection, filter); n < atLeast {
			return fmt.Errorf("%s has %d of %d documents that match %v", collection, n, atLeast, filter)
		}
		return nil
	})
}

func findAll[T any](t *testing.T, db *harness.Database, collection, sortBy string) []T {
	cursor, err := db.Collection(collection).Find(t.Context(), bson.M{}, options.Find().SetSort(bson.M{sortBy: 1}))
	require.NoError(t, err)
	var all []T
	require.NoError(t, cursor.All(t.Context(), &all))
	return all
}

func transact(t *testing.T, db *harness.Database, writes func(context.Context) error) {
	session, err := db.Client().StartSession()
	require.NoError(t, err)
	defer session.EndSession(t.Context())
	_, err = session.WithTransaction(t.Context(), func(ctx context.Context) (any, error) { return nil, writes(ctx) })
	require.NoError(t, err)
}

// countUnderKills sets n of one document to 0, 1, 2 and so on, some of that in
// transactions, and kills the capture at seeded points of its work on them. It
// returns the number of changes, once the last has a record that matches final.
func countUnderKills(t *testing.T, db *harness.Database, name, records string, final bson.M) int {
	const rounds, perRound = 5, 60
	random := rand.New(rand.NewPCG(7, uint64(len(name))))
	capture := example(t, db, name, "input.mongodb_cdc.checkpoint_interval=20ms", "input.mongodb_cdc.read_batch_size=7", "input.mongodb_cdc.lease=1s")
	capture.Start()
	db.Insert("orders", `{"_id": 1, "n": 0}`)
	n := 0
	update := func(ctx context.Context, from, to int) error {
		for i := from; i <= to; i++ {
			set := bson.M{"n": i, "updatedBy": fmt.Sprint("user", i)}
			if _, err := db.Collection("orders").UpdateByID(ctx, 1, bson.M{"$set": set}); err != nil {
				return err
			}
		}
		return nil
	}
	for range rounds {
		require.NoError(t, update(t.Context(), n+1, n+5))
		transact(t, db, func(ctx context.Context) error { return update(ctx, n+6, n+perRound) })
		waitCount(t, db, records, bson.M{}, n+random.IntN(perRound))
		capture.Kill()
		capture.Launch()
		n += perRound
	}
	db.Delete("orders", `{}`)
	waitCount(t, db, records, final, 1)
	waitCount(t, db, records, bson.M{}, n+2)
	require.NoError(t, capture.Terminate())
	return n + 2
}

type reply struct {
	status int
	header http.Header
	body   string
}

func send(t *testing.T, method, url string, header http.Header, body string) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header, request.Close = header, true
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return reply{response.StatusCode, response.Header, string(answer)}
}
