package outbox

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const maxErrorBytes = 1024

var due = bson.E{Key: keyNextAttempt, Value: nil}

// queue reads the due records in staging order and stores what became of them.
// Each batch must be settled before the next is read.
//
// It works in passes. A pass first makes due the records whose wait is over,
// then reads up to the last record that was due at that moment. So a waiting
// record is never scanned, a backlog cannot keep retries waiting for ever, and
// records that keep failing cannot keep the ones behind them waiting.
type queue struct {
	coll      *mongo.Collection
	batchSize int
	backoff   backoff

	passEnd *bson.Timestamp // nil between passes
	// limit is the size of the next batch. Many outputs reject a whole batch for
	// one bad message, so it falls to one after a rejection and before retries,
	// and doubles with each success: good records get clear of a bad one.
	limit int
}

// outcome is what became of a record: it was dispatched unless err is set.
type outcome struct {
	id       bson.RawValue
	attempts int64 // rejections before this outcome
	err      error
}

func newOutcome(stored bson.Raw, err error) outcome {
	attempts, _ := stored.Lookup(keyAttempts).AsInt64OK()
	return outcome{id: stored.Lookup("_id"), attempts: attempts, err: err}
}

// next returns no records only when none is due.
func (q *queue) next(ctx context.Context) ([]bson.Raw, error) {
	if q.passEnd != nil {
		if records, err := q.read(ctx); err != nil || len(records) > 0 {
			return records, err
		}
	}
	if err := q.beginPass(ctx); err != nil || q.passEnd == nil {
		return nil, err
	}
	return q.read(ctx)
}

func (q *queue) beginPass(ctx context.Context) error {
	q.passEnd = nil
	retries, err := q.coll.UpdateMany(ctx,
		bson.D{pending, {Key: keyNextAttempt, Value: bson.M{"$lte": time.Now()}}},
		bson.M{"$set": bson.D{due}},
		options.UpdateMany().SetHint(pendingKeys))
	if err != nil {
		return err
	}
	if retries.ModifiedCount > 0 {
		q.limit = 1
	}
	last, err := q.coll.FindOne(ctx, bson.D{pending, due},
		options.FindOne().SetHint(pendingKeys).SetSort(bson.M{keyStagedAt: -1}).SetProjection(bson.M{keyStagedAt: 1})).Raw()
	if errors.Is(err, mongo.ErrNoDocuments) {
		return nil
	}
	if err != nil {
		return err
	}
	t, i, _ := last.Lookup(keyStagedAt).TimestampOK()
	q.passEnd = &bson.Timestamp{T: t, I: i}
	return nil
}

func (q *queue) read(ctx context.Context) ([]bson.Raw, error) {
	// Unlike $lte, this takes in a record that an application wrote without StagedAt.
	inPass := bson.E{Key: keyStagedAt, Value: bson.M{"$not": bson.M{"$gt": *q.passEnd}}}
	// A negative limit asks for one reply, which is at most 16 MiB.
	cursor, err := q.coll.Find(ctx, bson.D{pending, due, inPass}, options.Find().
		SetHint(pendingKeys).SetSort(bson.M{keyStagedAt: 1}).SetLimit(-int64(q.limit)).SetBatchSize(int32(q.limit)))
	if err != nil {
		return nil, err
	}
	var records []bson.Raw
	err = cursor.All(ctx, &records)
	return records, err
}

// settle stores outcomes. Repeating it after an error counts no attempt twice.
func (q *queue) settle(ctx context.Context, outcomes []outcome) error {
	now := time.Now()
	var (
		writes     []mongo.WriteModel
		dispatched []bson.RawValue
	)
	for _, o := range outcomes {
		if o.err == nil {
			dispatched = append(dispatched, o.id)
			continue
		}
		cause := o.err.Error()
		writes = append(writes, mongo.NewUpdateOneModel().
			SetFilter(bson.D{{Key: "_id", Value: o.id}, pending}).
			SetUpdate(bson.M{"$set": bson.M{
				keyAttempts:    int(o.attempts + 1),
				keyNextAttempt: now.Add(q.backoff.after(o.attempts + 1)),
				keyLastError:   strings.ToValidUTF8(cause[:min(len(cause), maxErrorBytes)], ""),
			}}))
	}
	if len(dispatched) > 0 {
		writes = append(writes, mongo.NewUpdateManyModel().
			SetFilter(bson.M{"_id": bson.M{"$in": dispatched}}).
			SetUpdate(bson.M{"$set": bson.M{keyDispatched: now}}))
	}
	if _, err := q.coll.BulkWrite(ctx, writes); err != nil {
		return err
	}
	if len(dispatched) == len(outcomes) {
		q.limit = min(2*q.limit, q.batchSize)
	} else {
		q.limit = 1
	}
	return nil
}

// backoff has no jitter, so that records rejected together return in order.
type backoff struct{ initial, longest time.Duration }

// after is the wait that follows the given number of rejections.
func (b backoff) after(rejections int64) time.Duration {
	doublings := max(rejections-1, 0)
	if b.initial > b.longest>>doublings {
		return b.longest
	}
	return b.initial << doublings
}
