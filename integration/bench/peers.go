package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

const batchSize = 1000

// cursor is what the driver's find cursors and change streams have in common.
type cursor interface {
	Next(context.Context) bool
	RemainingBatchLength() int
	Decode(any) error
	Err() error
	Close(context.Context) error
}

// openCursor reads a collection in _id order or, given a position, its share of
// the changes of its database.
func openCursor(ctx context.Context, coll *mongo.Collection, position string, documents options.FullDocument) (cursor, error) {
	if position == "" {
		return coll.Find(ctx, bson.D{}, options.Find().SetBatchSize(batchSize).SetSort(bson.D{{Key: "_id", Value: 1}}))
	}
	captured := bson.D{{Key: "$match", Value: bson.M{"ns.coll": coll.Name()}}}
	return coll.Database().Watch(ctx, mongo.Pipeline{captured}, options.ChangeStream().
		SetBatchSize(batchSize).SetFullDocument(documents).SetStartAfter(bson.D{{Key: "_data", Value: position}}))
}

// bareCursor looks nothing up and discards the bytes.
func bareCursor(ctx context.Context, w work) (report, error) {
	began := time.Now()
	c, err := openCursor(ctx, w.collection(0), w.position, options.Default)
	if err != nil {
		return report{}, err
	}
	defer c.Close(ctx)
	for range w.messages {
		if !c.Next(ctx) {
			return report{}, fmt.Errorf("the bare cursor ended early: %w", c.Err())
		}
	}
	return report{Messages: int64(w.messages), Elapsed: time.Since(began)}, nil
}

func (b *bench) mongoexport(ctx context.Context, w work) (report, error) {
	path, err := localserver.Mongoexport(ctx)
	if err != nil {
		return report{}, err
	}
	began := time.Now()
	err = exec.CommandContext(ctx, path, "--quiet", "--jsonFormat=canonical", "--uri="+b.server.URL(), "--db="+w.db.Name(), "--collection="+w.collection(0).Name()).Run()
	return report{Messages: int64(w.messages), Elapsed: time.Since(began)}, err
}

// textbook is the input that the driver's documentation leads to: decode,
// MarshalExtJSON, and the server's updateLookup. It sends whole batches, and has
// no checkpoint, schema or ordering to pay for.
type textbook struct {
	url, database, collection, position string
	cursor                              cursor
}

func registerTextbook() {
	spec := service.NewConfigSpec().Field(service.NewStringMapField(""))
	service.MustRegisterBatchInput("textbook", spec, func(conf *service.ParsedConfig, _ *service.Resources) (service.BatchInput, error) {
		fields, err := conf.FieldStringMap()
		return service.AutoRetryNacksBatched(&textbook{url: fields["url"], database: fields["database"], collection: fields["collection"], position: fields["position"]}), err
	})
}

func (t *textbook) Connect(ctx context.Context) error {
	client, err := mongo.Connect(options.Client().ApplyURI(t.url))
	if err == nil {
		t.cursor, err = openCursor(ctx, client.Database(t.database).Collection(t.collection), t.position, options.UpdateLookup)
	}
	return err
}

func (t *textbook) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	var batch service.MessageBatch
	for (len(batch) == 0 || t.cursor.RemainingBatchLength() > 0) && t.cursor.Next(ctx) {
		event := struct {
			OperationType string `bson:"operationType"`
			FullDocument  bson.M `bson:"fullDocument"`
		}{OperationType: "read"}
		var err error
		if t.position == "" {
			err = t.cursor.Decode(&event.FullDocument)
		} else {
			err = t.cursor.Decode(&event)
		}
		if err != nil {
			return nil, nil, err
		}
		body, err := bson.MarshalExtJSON(event.FullDocument, true, false)
		if err != nil {
			return nil, nil, err
		}
		msg := service.NewMessage(body)
		msg.MetaSetMut("operation", event.OperationType)
		msg.MetaSetMut("collection", t.collection)
		batch = append(batch, msg)
	}
	if len(batch) == 0 {
		return nil, nil, cmp.Or(t.cursor.Err(), service.ErrEndOfInput)
	}
	return batch, func(context.Context, error) error { return nil }, nil
}

func (t *textbook) Close(ctx context.Context) error { return t.cursor.Close(ctx) }
