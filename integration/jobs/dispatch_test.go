package jobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

var dispatched = bson.M{"DispatchedAtUtc": bson.M{"$type": "date"}}

// receiver is where a dispatcher sends.
type receiver struct {
	mu     sync.Mutex
	bodies []string
}

func (r *receiver) take(body []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.bodies = append(r.bodies, string(body))
}

func (r *receiver) wait(t *testing.T, atLeast int) (bodies []string) {
	t.Helper()
	harness.Eventually(t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if bodies = slices.Clone(r.bodies); len(bodies) < atLeast {
			return fmt.Errorf("%d of %d messages have arrived", len(bodies), atLeast)
		}
		return nil
	})
	return bodies
}

// dispatchByExample prepares outbox-dispatch.yaml to send to r.
func (r *receiver) dispatchByExample(t *testing.T, db *harness.Database, lease string, settings ...string) *harness.Process {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		if body, err := io.ReadAll(request.Body); err == nil {
			r.take(body)
		}
	}))
	t.Cleanup(server.Close)
	p := example(t, db, "outbox-dispatch.yaml", settings...)
	p.Env = append(p.Env, "DISPATCH_URL="+server.URL, "DISPATCH_LEASE="+lease)
	return p
}

// dispatchHere sends to r from this process.
func (r *receiver) dispatchHere(t *testing.T, db *harness.Database, fields string) {
	stream(t, func(b *service.StreamBuilder) {
		require.NoError(t, b.AddInputYAML(component(db, "mongodb_outbox", "poll_interval: 10ms, "+fields)))
		require.NoError(t, b.AddBatchConsumerFunc(r.refusingBad))
	})
}

// refusingBad takes a batch, or rejects it whole if a line of it is "bad".
func (r *receiver) refusingBad(_ context.Context, batch service.MessageBatch) error {
	var bodies [][]byte
	for _, msg := range batch {
		body, _ := msg.AsBytes()
		if slices.Contains(strings.Split(string(body), "\n"), "bad") {
			return errors.New("the receiver refuses it")
		}
		bodies = append(bodies, body)
	}
	for _, body := range bodies {
		r.take(body)
	}
	return nil
}

func numbered(prefix string, n int) (bodies []string) {
	for i := range n {
		bodies = append(bodies, fmt.Sprint(prefix, i))
	}
	return bodies
}

func TestAKilledDispatcherRedeliversInOrder(t *testing.T) {
	db := newDatabase(t)
	want := numbered("m", 400)
	require.NoError(t, newStager(t, db, "")(want...))
	var r receiver
	dispatcher := r.dispatchByExample(t, db, "500ms")
	random := rand.New(rand.NewPCG(3, 5))
	for round := range 3 {
		dispatcher.Launch()
		r.wait(t, 100*round+1+random.IntN(100))
		dispatcher.Kill()
	}
	dispatcher.Launch()
	waitCount(t, db, outbox, dispatched, len(want))

	var firsts []string
	for _, body := range r.wait(t, len(want)) {
		if !slices.Contains(firsts, body) {
			firsts = append(firsts, body)
		}
	}
	require.Equal(t, want, firsts)
}

func TestASecondDispatcherStandsByUntilTheFirstStops(t *testing.T) {
	db := newDatabase(t)
	stage := newStager(t, db, "")
	var first, second receiver
	active, standby := first.dispatchByExample(t, db, "1h"), second.dispatchByExample(t, db, "1s")
	active.Start()
	standby.Start()
	standby.WaitLog("Standing by")

	early, late := numbered("early", 100), numbered("late", 100)
	require.NoError(t, stage(early...))
	waitCount(t, db, outbox, dispatched, len(early))
	require.NoError(t, active.Terminate())
	require.NoError(t, stage(late...))

	require.Equal(t, late, second.wait(t, len(late)))
	require.Equal(t, early, first.wait(t, len(early)))
}

func TestABadRecordBacksOffAndHoldsUpNoOther(t *testing.T) {
	db := newDatabase(t)
	good := numbered("m", 40)
	require.NoError(t, newStager(t, db, "")(slices.Insert(slices.Clone(good), 20, "bad")...))
	db.Insert(outbox, `{"MessageId": "unreadable", "Payload": 5}`, `{"MessageId": "later format", "Payload": "", "FormatVersion": 2}`)
	var r receiver
	r.dispatchHere(t, db, "initial_backoff: 1ms, max_backoff: 4ms")

	waitCount(t, db, outbox, dispatched, len(good))
	waitCount(t, db, outbox, bson.M{"DispatchedAtUtc": nil, "DispatchAttemptCount": bson.M{"$gte": 3}}, 3)
	require.ElementsMatch(t, good, r.wait(t, len(good)))
	require.Equal(t, 1, count(t, db, outbox, bson.M{"MessageId": "bad", "LastError": "the receiver refuses it"}))
}

func TestWaitingAndDispatchedRecordsAreNotScanned(t *testing.T) {
	db := newDatabase(t)
	db.Fill(outbox, 1000, func(i int) any {
		field := []string{"NextAttemptAtUtc", "DispatchedAtUtc"}[i%2]
		return bson.M{"MessageId": fmt.Sprint(i), "Payload": "not due", "StagedAt": bson.Timestamp{}, field: time.Now().Add(time.Hour)}
	})
	db.Insert(outbox, `{"MessageId": "own", "Payload": "written by the application", "NextAttemptAtUtc": {"$date": "2020-01-01T00:00:00Z"}}`)
	want := append([]string{"written by the application"}, numbered("m", 100)...)
	require.NoError(t, newStager(t, db, "")(want[1:]...))
	db.Run(`{"profile": 2}`)
	var r receiver
	r.dispatchHere(t, db, "batch_size: 5")

	require.Equal(t, want, r.wait(t, len(want)))
	byDispatcher := func(condition bson.M) int {
		return count(t, db, "system.profile", bson.M{"$and": bson.A{bson.M{"appName": db.Name(), "ns": db.Name() + "." + outbox}, condition}})
	}
	require.Positive(t, byDispatcher(bson.M{"keysExamined": bson.M{"$gt": 0}}))
	require.Zero(t, byDispatcher(bson.M{"$or": bson.A{
		bson.M{"keysExamined": bson.M{"$gt": 20}}, bson.M{"docsExamined": bson.M{"$gt": 20}}, bson.M{"hasSortStage": true},
	}}))
}

func TestAFailedMarkIsRepeatedWithoutARedelivery(t *testing.T) {
	db := newDatabase(t)
	stage := newStager(t, db, "")
	require.NoError(t, stage("a"))
	db.Run(`{"collMod": "outbox_messages", "validator": {"DispatchedAtUtc": null}}`)
	db.Run(`{"profile": 2}`)
	var r receiver
	r.dispatchHere(t, db, "")
	const validationFailure = 121
	waitCount(t, db, "system.profile", bson.M{"errCode": validationFailure}, 3)

	db.Run(`{"collMod": "outbox_messages", "validator": {}}`)
	require.NoError(t, stage("b"))
	waitCount(t, db, outbox, dispatched, 2)
	require.Equal(t, []string{"a", "b"}, r.wait(t, 2))
}

func TestPayloadsOfAnySizeAndEncodingArriveWhole(t *testing.T) {
	db := newDatabase(t)
	stage := newStager(t, db, "")
	want := []string{"inline " + strings.Repeat("a", 15<<20-7), "parts " + strings.Repeat("0123456", 17<<20/7), "binary \xff\x00"}
	require.NoError(t, stage(want...))
	require.NoError(t, stage(want[1]))
	var r receiver
	r.dispatchHere(t, db, "")

	waitCount(t, db, outbox, dispatched, len(want))
	require.True(t, slices.Equal(want, r.wait(t, len(want))))
	require.Equal(t, 5, count(t, db, outbox+"_parts", bson.M{}))
}
