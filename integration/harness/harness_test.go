package harness_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// The other tests are only as good as the sink, which has two ways in. A
// generated input shows them without the real one.
func TestSinkActsAlikeInProcessAndForTheBinary(t *testing.T) {
	starts := map[string]func(*harness.Pipeline){"in process": (*harness.Pipeline).Start, "binary": (*harness.Pipeline).StartBinary}
	for name, start := range starts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := harness.NewDatabase(t, harness.OneMember).Pipeline("")
			p.Overrides = `
input:
  sequence:
    inputs:
      - generate: {count: 12, batch_size: 3, interval: "", mapping: "root = counter().string()\nmeta flag = true"}
      - generate: {interval: "@yearly", mapping: root = "never"}`
			p.MaxInFlight = 4
			var once sync.Once
			p.Sink.Decide(func(_ context.Context, batch harness.Messages) (verdict harness.Verdict) {
				if batch[0].Body == "1" {
					once.Do(func() { verdict = harness.Reject(1) })
				}
				return verdict
			})
			p.Sink.Block()
			start(p)
			harness.Eventually(t, func() error {
				if peak := p.Sink.PeakInFlight(); peak < 4 {
					return fmt.Errorf("%d batches in flight", peak)
				}
				return nil
			})
			require.Empty(t, p.Sink.Messages())

			p.Sink.Release()
			got := p.Sink.WaitCount(12)
			require.ElementsMatch(t, strings.Fields("1 2 3 4 5 6 7 8 9 10 11 12"), got.Bodies())
			require.Len(t, got.Where("flag", "true"), 12)
			require.Equal(t, []string{"2"}, p.Sink.Batches()[4].Bodies(), "only the rejected message comes again")
			require.Positive(t, p.Metric("input_received"))
			p.Stop()
		})
	}
}

func TestFailCommandHitsOnlyItsOwnPipelines(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	client, err := mongo.Connect(options.Client().ApplyURI(db.Server.URL()).SetAppName(db.Name()))
	require.NoError(t, err)
	defer func() { require.NoError(t, client.Disconnect(t.Context())) }()
	insert := func() error {
		_, err := client.Database(db.Name()).Collection("a").InsertOne(t.Context(), bson.D{})
		return err
	}

	failure := db.FailCommand(harness.Failure{Commands: []string{"insert"}, Code: 8})
	db.Insert("a", `{}`)
	require.ErrorContains(t, insert(), "failpoint")
	failure.WaitHit()
	failure.Off()
	require.NoError(t, insert())
}
