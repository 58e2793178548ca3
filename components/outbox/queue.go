package outbox

import (
	"context"
	"errors"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const maxErrorBytes = 1024

var (
	due = bson.E{Key: keyNextAttempt, Value: nil}

	errIdle = errors.New("there is nothing to dispatch")
)

// queue reads the due records in staging order and stores what became of them.
// Each batch must be settled before the next is read.
//
// It works in passes. A pass first makes due the records whose wait is over,
// then reads up to the last record that was due at that moment. So a waiting
// record is never scanned, a backlog cannot keep retries waiting for ever, and
// records that keep failing cannot keep the ones behind them waiting.
//
// No record is handed out while an earlier one with its ordering key is pending.
// If that one is due, it is read first, and a batch ends before a key repeats. If
// it waits, the later one is made to wait as long: see postpone.
type queue struct {
	coll      *mongo.Collection
	batchSize int
	backoff   backoff

	passEnd *bson.Timestamp // nil between passes
	// limit is how many records are read next: twice as many as were last dealt
	// with. It falls to one after a rejection and before retries, so that an
	// outage fails no large batch.
	limit int
	// batchLimits holds cdc.Result.BatchLimit for the records of this pass that
	// were in a failed batch and are still due, by the bytes of their _id.
	batchLimits map[string]int
}

// outcome is what became of a record.
type outcome struct {
	stored bson.Raw
	cdc.Result
}

// attempts counts the rejections before this outcome.
func (o outcome) attempts() int64 {
	attempts, _ := o.stored.Lookup(keyAttempts).AsInt64OK()
	return attempts
}

// next returns the records of the next batch, which are none if all that it read
// were postponed. If no record is due, it returns errIdle.
func (q *queue) next(ctx context.Context) ([]bson.Raw, error) {
	records, err := q.readDue(ctx)
	if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, errIdle
	}
	free, err := q.postpone(ctx, records)
	if len(free) == 0 {
		q.limit = min(2*len(records), q.batchSize)
	}
	return q.firstBatch(free), err
}

// firstBatch ends before an ordering key repeats, because an output may take
// the later record and reject the earlier, or send both at once.
func (q *queue) firstBatch(records []bson.Raw) []bson.Raw {
	seen := map[string]bool{}
	limit := len(records)
	for i, stored := range records {
		if own, failed := q.batchLimits[string(stored.Lookup("_id").Value)]; failed {
			limit = min(limit, own)
		}
		key := orderingKeyOf(stored)
		if i >= limit || key != "" && seen[key] {
			return records[:i]
		}
		seen[key] = true
	}
	return records
}

func (q *queue) readDue(ctx context.Context) ([]bson.Raw, error) {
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
	q.passEnd, q.batchLimits = nil, map[string]int{}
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
	q.passEnd = new(stagedAt(last))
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
	defer mongodb.Release(ctx, cursor.Close)
	var (
		records []bson.Raw
		slab    mongodb.Slab
	)
	for cursor.Next(ctx) {
		records = append(records, slab.Keep(cursor.Current))
	}
	return records, cursor.Err()
}

// settle stores outcomes. Repeating it after an error counts no attempt twice.
func (q *queue) settle(ctx context.Context, outcomes []outcome) error {
	now := time.Now()
	var (
		writes     []mongo.WriteModel
		dispatched []bson.RawValue
	)
	for _, o := range outcomes {
		id := o.stored.Lookup("_id")
		switch o.Verdict {
		case cdc.Delivered:
			dispatched = append(dispatched, id)
		case cdc.Unknown:
			q.batchLimits[string(id.Value)] = o.BatchLimit
		case cdc.Rejected:
			cause := o.Err.Error()
			writes = append(writes, mongo.NewUpdateOneModel().
				SetFilter(bson.D{{Key: "_id", Value: id}, pending}).
				SetUpdate(bson.M{"$set": bson.M{
					keyAttempts:    int(o.attempts() + 1),
					keyNextAttempt: now.Add(q.backoff.after(o.attempts() + 1)),
					keyLastError:   strings.ToValidUTF8(cause[:min(len(cause), maxErrorBytes)], ""),
				}}))
			q.limit = 1
		}
	}
	if len(dispatched) > 0 {
		writes = append(writes, mongo.NewUpdateManyModel().
			SetFilter(bson.M{"_id": bson.M{"$in": dispatched}}).
			SetUpdate(bson.M{"$set": bson.M{keyDispatched: now}}))
		q.limit = min(2*len(dispatched), q.batchSize)
	}
	if len(writes) == 0 {
		return nil
	}
	_, err := q.coll.BulkWrite(ctx, writes)
	return err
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
