package outbox

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/checkpoint"
)

const leaseID = "dispatcher"

// leaseStore is a checkpoint.LeaseStore in one document, which a release deletes.
type leaseStore struct{ coll *mongo.Collection }

// leaseRecord is a stored format: dispatchers of two releases share it in an upgrade.
type leaseRecord struct {
	ID       string `bson:"_id"`
	Holder   string `bson:"holder"`
	Beat     int64  `bson:"beat"`
	LengthMS int64  `bson:"lengthMs"`
}

func storedLease(r checkpoint.LeaseRecord) leaseRecord {
	return leaseRecord{ID: leaseID, Holder: r.Holder, Beat: r.Beat, LengthMS: r.Length.Milliseconds()}
}

func (leaseStore) Conditional() bool { return true }

func (s leaseStore) Read(ctx context.Context) (checkpoint.LeaseRecord, error) {
	var r leaseRecord
	err := s.coll.FindOne(ctx, bson.M{"_id": leaseID}).Decode(&r)
	if errors.Is(err, mongo.ErrNoDocuments) {
		return checkpoint.LeaseRecord{State: checkpoint.LeaseReleased}, nil
	}
	return checkpoint.LeaseRecord{State: checkpoint.LeaseHeld, Holder: r.Holder, Beat: r.Beat, Length: time.Duration(r.LengthMS) * time.Millisecond}, err
}

func (s leaseStore) Take(ctx context.Context, _ time.Time, current, next checkpoint.LeaseRecord) error {
	return s.Renew(ctx, current, next)
}

func (s leaseStore) Renew(ctx context.Context, current, next checkpoint.LeaseRecord) (err error) {
	switch {
	case next.State == checkpoint.LeaseReleased:
		_, err = s.coll.DeleteOne(ctx, bson.M{"_id": leaseID, "holder": next.Holder})
	case current.State == checkpoint.LeaseReleased:
		_, err = s.coll.InsertOne(ctx, storedLease(next))
	default:
		err = s.coll.FindOneAndReplace(ctx, storedLease(current), storedLease(next)).Err()
	}
	if mongo.IsDuplicateKeyError(err) || errors.Is(err, mongo.ErrNoDocuments) {
		return checkpoint.ErrExists
	}
	return err
}
