package delivery_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// erratic delays batches, and rejects some of them or some of their messages.
func erratic(seed uint64) harness.Policy {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return func(ctx context.Context, batch harness.Messages) harness.Verdict {
		mu.Lock()
		delay, fate, index := random.IntN(15), random.IntN(8), random.IntN(len(batch))
		mu.Unlock()
		harness.Delay(ctx, time.Duration(delay)*time.Millisecond)
		switch fate {
		case 0:
			return harness.RejectBatch()
		case 1:
			return harness.Reject(index)
		default:
			return harness.Accept()
		}
	}
}

func TestHotDocumentsConvergeUnderDelaysAndRejections(t *testing.T) {
	db := newDatabase(t)
	const hot = 12
	db.Fill("c", hot, harness.Numbered)
	var pipelines []*harness.Pipeline
	for i, fields := range []string{`{ordering: strict}`, `{ordering: document}`, `{ordering: document, document_mode: partial_update}`} {
		p := pipeline(db, fields)
		p.Set(`{stream_snapshot: true, read_batch_size: 3}`)
		p.MaxInFlight = 16
		p.Overrides = `pipeline: {threads: 4}`
		p.Sink.Decide(erratic(uint64(i)))
		p.Start()
		pipelines = append(pipelines, p)
	}

	random := rand.New(rand.NewPCG(1, 2))
	for i := range 200 {
		switch id := random.IntN(hot); random.IntN(6) {
		case 0:
			db.Delete("c", bson.M{"_id": id})
			db.Insert("c", bson.D{{Key: "_id", Value: id}, {Key: "n", Value: -i}})
		case 1:
			db.Replace("c", bson.M{"_id": id}, bson.M{"n": i})
		default:
			increment(db, id)
		}
	}
	for _, p := range pipelines {
		p.WaitCaughtUp()
		require.NoError(t, p.Replica.Diff("c"))
	}
	for _, batch := range pipelines[0].Sink.Batches() {
		require.Equal(t, len(batch), distinct(batch.Meta("document_key")), "a strict batch repeats a document: %v", batch)
	}
}

func TestASlowBatchIsOvertakenUnlessOrderingIsStrict(t *testing.T) {
	t.Parallel()
	for ordering, want := range map[string][]string{
		"document": {"replace", "insert", "replace"},
		"strict":   {"insert", "replace"},
		"none":     {"replace", "insert"},
	} {
		t.Run(ordering, func(t *testing.T) {
			db := newDatabase(t)
			p := pipeline(db, "ordering: "+ordering)
			p.MaxInFlight = 4
			slow, release := context.WithCancel(t.Context())
			defer release()
			arrived := make(chan struct{})
			p.Sink.Decide(func(_ context.Context, batch harness.Messages) harness.Verdict {
				if batch[0].Key() == key(1) && batch[0].Operation() == "insert" {
					close(arrived)
					<-slow.Done()
				}
				return harness.Accept()
			})
			p.Start()
			db.Insert("c", `{"_id": 1, "n": 0}`)
			select {
			case <-arrived:
			case <-time.After(harness.Patience):
				t.Fatal("the insert did not reach the output")
			}

			db.Insert("c", `{"_id": 2}`)
			p.Sink.WaitCount(1)
			require.NotContains(t, p.Logs(), "held back", "another document need not wait")

			written := time.Now()
			db.Replace("c", `{"_id": 1}`, `{"n": 1}`)
			switch ordering {
			case "none":
				p.Sink.WaitCount(2)
				require.NotContains(t, p.Logs(), "held back")
			case "strict":
				p.WaitLog("Nothing has been acknowledged", "ordering: strict holds a change")
			default:
				p.Sink.WaitCount(2)
				require.GreaterOrEqual(t, time.Since(written), 3*time.Second)
				p.WaitLog("held back for 3s")
			}
			release()
			require.Equal(t, want, p.WaitCaughtUp().Where("document_key", key(1)).Meta("operation"))
		})
	}
}

func TestAHotDocumentFlowsIntoAnOutputThatWaitsForAFullBatch(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 1, "n": 0}`)
	p := pipeline(db, `{collections: [c, filler], stream_snapshot: true, document_mode: partial_update}`)
	p.Batching = `{count: 10}`
	p.StartBinary()

	// The read waits in the output, and every update is held back behind it.
	harness.Eventually(t, func() error {
		increment(db, 1)
		if got := p.Sink.Messages(); len(got) < 20 {
			return fmt.Errorf("the sink has %v", got)
		}
		return nil
	})
	// Such an output keeps the last few messages until others fill their batch.
	afterUpdates := harness.PositionAt(db.Now())
	harness.Eventually(t, func() error {
		db.Insert("filler", `{}`)
		if _, position := p.Checkpoint(); position < afterUpdates {
			return fmt.Errorf("the updates are not settled; the sink has %v", p.Sink.Messages())
		}
		return nil
	})
	require.NoError(t, p.Replica.Diff("c"))
}

// rejectFirst rejects the first message that it sees, the first so many times.
func rejectFirst(times int) harness.Policy {
	var victim any
	return func(_ context.Context, batch harness.Messages) harness.Verdict {
		if victim == nil {
			victim = batch[0].Meta["event_id"]
		}
		if batch[0].Meta["event_id"] != victim || times == 0 {
			return harness.Accept()
		}
		times--
		return harness.Reject(0)
	}
}

// No message of a failed batch counts as delivered, so the others come twice.
func TestOneRejectedMessage(t *testing.T) {
	db := newDatabase(t)
	const first, other, second = "insert 1", "insert 2", "replace 1"
	cases := []struct {
		fields     string
		rejections int
		want       []string
		dropped    float64
		*harness.Pipeline
	}{
		{fields: `{ordering: document}`, rejections: 1, want: []string{other, second, first, other, second}},
		{fields: `{ordering: strict}`, rejections: 1, want: []string{other, first, other, second}},
		{fields: `{ordering: none}`, rejections: 1, want: []string{other, second, first, other, second}},
		{fields: `{auto_replay_nacks: false}`, rejections: 2, want: []string{other, second, other, second}, dropped: 1},
	}
	for i := range cases {
		cases[i].Pipeline = pipeline(db, cases[i].fields)
		cases[i].Mark()
	}
	// Written while the pipelines are stopped, these make one page.
	db.Insert("c", `{"_id": 1}`, `{"_id": 2}`)
	db.Replace("c", `{"_id": 1}`, `{"n": 1}`)

	ids := map[string]string{key(1): "1", key(2): "2"}
	for _, c := range cases {
		c.Sink.Decide(rejectFirst(c.rejections))
		c.Start()
		var got []string
		for _, m := range c.WaitCaughtUp() {
			got = append(got, m.Operation()+" "+ids[m.Key()])
		}
		require.Equal(t, c.want, got, c.fields)
		require.InDelta(t, c.dropped, c.Metric("mongodb_cdc_errors_total", `kind="dropped"`), 0, c.fields)
		if c.dropped > 0 {
			c.WaitLog("Dropped a rejected message")
		}
		c.Stop()
	}
}
