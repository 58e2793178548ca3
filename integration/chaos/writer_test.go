package chaos_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/integration/harness"
)

const (
	documents = 600 // in each collection at the start, and the range of _id
	hot       = 3   // the first few take a tenth of the writes
	window    = 60  // the other writes go to this many, in a window that slides
	groups    = 10  // a backfill covers one
)

// writer makes random writes. Most documents get a few in a short time and then
// rest, so that a stale version stays until a comparison finds it.
type writer struct {
	db     *harness.Database
	random *rand.Rand

	writes, transactions atomic.Int64
	// paused is held during each write, and by a fault that would fail one.
	paused sync.Mutex
}

func newWriter(db *harness.Database, random *rand.Rand) *writer {
	for _, collection := range collections {
		db.Fill(collection, documents, func(id int) any {
			return bson.M{"_id": id, "group": id % groups, "changed_at": time.Now().Add(-time.Hour)}
		})
	}
	return &writer{db: db, random: random}
}

// start writes until stop, which returns once the last write is acknowledged.
func (w *writer) start(t *testing.T) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; harness.Delay(ctx, 5*time.Millisecond) {
			if !assert.NoError(t, w.step()) {
				return
			}
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// awaitMore waits until a counter has grown by n.
func awaitMore(t *testing.T, what string, counter *atomic.Int64, n int64) {
	want := counter.Load() + n
	harness.Eventually(t, func() error {
		if got := counter.Load(); got < want {
			return fmt.Errorf("%d %s; want %d", got, what, want)
		}
		return nil
	})
}

// step is never cut short, or a write could land after a comparison began. Its
// deadline also makes the driver retry through any number of elections.
func (w *writer) step() error {
	w.paused.Lock()
	defer w.paused.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	if w.random.IntN(5) > 0 {
		_, err := w.db.Collection(collections[w.random.IntN(len(collections))]).BulkWrite(ctx, w.bursts())
		return err
	}

	w.transactions.Add(1)
	writes := [][]mongo.WriteModel{w.bursts(), w.bursts()}
	return w.db.Client().UseSession(ctx, func(ctx context.Context) error {
		_, err := mongo.SessionFromContext(ctx).WithTransaction(ctx, func(ctx context.Context) (any, error) {
			for i, collection := range collections {
				if _, err := w.db.Collection(collection).BulkWrite(ctx, writes[i]); err != nil {
					return nil, err
				}
			}
			return nil, nil
		})
		return err
	})
}

// bursts returns up to three writes in a row to each of a few documents.
func (w *writer) bursts() []mongo.WriteModel {
	var models []mongo.WriteModel
	for range 1 + w.random.IntN(6) {
		id := (int(w.writes.Load())/10 + w.random.IntN(window)) % documents
		if w.random.IntN(10) == 0 {
			id %= hot
		}
		for range 1 + w.random.IntN(3) {
			models = append(models, w.write(id))
		}
	}
	return models
}

// write is an insert where the document is missing, unless it is a delete.
func (w *writer) write(id int) mongo.WriteModel {
	filter := bson.M{"_id": id}
	fields := bson.M{"group": id % groups, "version": w.writes.Add(1), "changed_at": time.Now()}
	switch w.random.IntN(4) {
	case 0:
		return mongo.NewDeleteOneModel().SetFilter(filter)
	case 1:
		return mongo.NewReplaceOneModel().SetFilter(filter).SetReplacement(fields).SetUpsert(true)
	default:
		return mongo.NewUpdateOneModel().SetFilter(filter).SetUpdate(bson.M{"$set": fields}).SetUpsert(true)
	}
}
