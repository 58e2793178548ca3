package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"
)

var words = strings.Fields(`the order was packed and sent by courier to a second address after one failed attempt with no
	signature fragile invoice refund warehouse Zürich São 東京 naïve "express" C:\drop`)

func prose(r *rand.Rand, bytes int) string {
	var text strings.Builder
	for text.Len() < bytes {
		text.WriteString(words[r.IntN(len(words))])
		text.WriteByte(" \n"[r.IntN(40)/39])
	}
	return text.String()
}

func idOf(i int) (id bson.ObjectID) {
	binary.BigEndian.PutUint64(id[4:], uint64(i))
	return id
}

// order returns the i-th document, of about the given size. From 1 KB up it is
// nested, with an array of varying length and a field that is often null.
func order(i, size int) bson.D {
	r := rand.New(rand.NewPCG(1, uint64(i)))
	at := time.Unix(1_700_000_000+r.Int64N(30_000_000), r.Int64N(1e9))
	doc := bson.D{
		{Key: "_id", Value: idOf(i)},
		{Key: "number", Value: r.Int64()},
		{Key: "status", Value: words[r.IntN(len(words))]},
		{Key: "revision", Value: 0},
		{Key: "total", Value: float64(r.IntN(100_000)) / 100},
		{Key: "paid", Value: r.IntN(2) == 0},
		{Key: "createdAt", Value: at},
	}
	if size < 1000 {
		return append(doc, bson.E{Key: "note", Value: prose(r, size-125)})
	}
	var items bson.A
	for range (size / 1000) * (2 + r.IntN(4)) {
		items = append(items, bson.D{
			{Key: "sku", Value: fmt.Sprintf("SKU-%06d", r.IntN(1_000_000))},
			{Key: "name", Value: prose(r, 20)},
			{Key: "quantity", Value: 1 + r.IntN(9)},
			{Key: "price", Value: float64(r.IntN(10_000)) / 100},
		})
	}
	var shipped *time.Time
	if r.IntN(2) == 0 {
		shipped = &at
	}
	return append(doc,
		bson.E{Key: "shippedAt", Value: shipped},
		bson.E{Key: "customer", Value: bson.D{
			{Key: "id", Value: idOf(r.Int())},
			{Key: "email", Value: fmt.Sprintf("customer%d@example.com", r.IntN(1_000_000))},
			{Key: "address", Value: bson.D{{Key: "street", Value: prose(r, 20)}, {Key: "city", Value: prose(r, 6)}, {Key: "floor", Value: r.IntN(20)}}},
		}},
		bson.E{Key: "items", Value: items},
		bson.E{Key: "tags", Value: strings.Fields(prose(r, 15))},
		bson.E{Key: "note", Value: prose(r, size*660/1000-350+r.IntN(40))},
	)
}

// dataset is documents in a database of their own, dealt over its collections.
type dataset struct {
	db                           *mongo.Database
	documents, size, collections int
	// document makes the i-th document.
	document func(i, size int) bson.D
}

func (b *bench) dataset(name string, documents, size int) *dataset {
	return &dataset{db: b.server.Client.Database(name), documents: documents, size: size, collections: 1, document: order}
}

func (d *dataset) collection(i int) *mongo.Collection {
	return d.db.Collection(fmt.Sprint("orders", i%d.collections))
}

func (d *dataset) names() []string {
	names := make([]string, d.collections)
	for i := range names {
		names[i] = d.collection(i).Name()
	}
	return names
}

// write makes one write for each of the indexes, in bulks that take the
// collections in turn, and a few to a collection that is not captured. It returns the position before the first.
func (d *dataset) write(ctx context.Context, indexes []int, model func(i int) mongo.WriteModel) (position string, err error) {
	stream, err := d.db.Watch(ctx, mongo.Pipeline{}, options.ChangeStream().SetBatchSize(0))
	if err != nil {
		return "", err
	}
	position = stream.ResumeToken().Lookup("_data").StringValue()
	if err := stream.Close(ctx); err != nil {
		return "", err
	}

	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(3)
	// Among many collections a bulk is short, as their traffic would be mixed.
	bulk := max(1, min(1000, (8<<20)/d.size))
	if d.collections > 1 {
		bulk = 10
	}
	waiting := make([][]mongo.WriteModel, d.collections)
	flush := func(c int) {
		models := waiting[c]
		waiting[c] = nil
		group.Go(func() error {
			_, err := d.collection(c).BulkWrite(groupCtx, models)
			return err
		})
	}
	for n, i := range indexes {
		if n%1000 == 0 {
			group.Go(func() error {
				_, err := d.db.Collection("uncaptured").InsertOne(groupCtx, bson.M{"n": n})
				return err
			})
		}
		c := i % d.collections
		if waiting[c] = append(waiting[c], model(i)); len(waiting[c]) == bulk {
			flush(c)
		}
	}
	for c := range waiting {
		if len(waiting[c]) > 0 {
			flush(c)
		}
	}
	if err := group.Wait(); err != nil {
		return "", err
	}
	// The storage checkpoint would otherwise come in the middle of a measurement.
	return position, d.db.Client().Database("admin").RunCommand(ctx, bson.D{{Key: "fsync", Value: 1}}).Err()
}

func (d *dataset) insert(ctx context.Context) (position string, err error) {
	indexes := make([]int, d.documents)
	for i := range indexes {
		indexes[i] = i
	}
	return d.write(ctx, indexes, func(i int) mongo.WriteModel { return mongo.NewInsertOneModel().SetDocument(d.document(i, d.size)) })
}

// update makes a small change to every document, in random order.
func (d *dataset) update(ctx context.Context) (position string, err error) {
	return d.write(ctx, rand.New(rand.NewPCG(2, 2)).Perm(d.documents), revise)
}

func revise(i int) mongo.WriteModel {
	return mongo.NewUpdateOneModel().
		SetFilter(bson.D{{Key: "_id", Value: idOf(i)}}).
		SetUpdate(bson.D{{Key: "$inc", Value: bson.D{{Key: "revision", Value: 1}}}})
}
