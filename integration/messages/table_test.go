package messages_test

import (
	"crypto/md5"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/schematest"
)

// keyedByIDs returns a sub-document with i%4 names that no other has.
func keyedByIDs(i int) bson.M {
	keyed := bson.M{}
	for k := range i % 4 {
		keyed[fmt.Sprintf("%x", md5.Sum(fmt.Append(nil, i, k)))] = k
	}
	return keyed
}

func TestASubDocumentKeyedByIDsIsAMapFromTheFirstMessage(t *testing.T) {
	t.Parallel()
	for _, count := range []int{5, 500} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			db := newDatabase(t)
			db.Fill("c", count, func(i int) any { return bson.M{"_id": i, "by": keyedByIDs(i)} })
			p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: plain, read_batch_size: 10}`)
			p.Start()
			got := p.Sink.WaitCount(count)
			requireAllFit(t, got)
			require.Equal(t, []string{"{_id:INT32 by:<INT32?>?}"}, history(t, got))
		})
	}
}

func TestACopyThroughMongosHasOneSchemaAcrossAKill(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.TwoShards)
	db.Admin(fmt.Sprintf(`{"enableSharding":%q}`, db.Name()))
	db.Admin(fmt.Sprintf(`{"shardCollection":"%s.c","key":{"owner.region":"hashed"}}`, db.Name()))
	const count = 2500
	db.Fill("c", count, func(i int) any {
		doc := bson.M{"_id": i, "owner": bson.M{"region": i % 50, "secret": "secret"}, "price": 1, "stock": bson.M{"north": 1}, "secret": "secret"}
		switch {
		case i%10 == 0 && i > 1000:
			doc["hidden"], doc["ofHidden"] = true, "secret"
		case i == count-1:
			doc["added"] = "lately"
		case i > 1000:
			doc["price"], doc["by"] = 1.5, keyedByIDs(i)
		}
		return doc
	})
	p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: plain, read_batch_size: 100, checkpoint_limit: 100, map_fields: {c: [stock]},
		filters: {c: '{"hidden": null}'}, include_fields: {c: [price, stock, by, added, ofHidden]}}`)
	p.Sink.BlockAfter(300)
	p.StartBinary()
	p.Sink.WaitBlocked()
	harness.Eventually(t, func() error {
		if stored, _ := p.Checkpoint(); !strings.Contains(stored, `"schema"`) {
			return fmt.Errorf("no schema is stored in %s", stored)
		}
		return nil
	})
	p.Kill()
	p.Sink.Release()
	p.StartBinary()
	p.Sink.WaitFor(func(m harness.Message) bool { return strings.Contains(m.Body, "lately") })
	db.Update("c", `{"_id":7,"owner.region":7}`, `{"$set":{"price":2,"secret":"secret 2"}}`)
	updated := p.Sink.WaitFor(func(m harness.Message) bool { return m.Operation() == "update" })
	require.JSONEq(t, `{"_id":7,"owner":{"region":7},"price":2,"stock":{"north":1}}`, updated.Body)

	got := p.Sink.Messages()
	requireAllFit(t, got)
	require.Equal(t, []string{"{_id:INT32 added:STRING? by:<INT32?>? owner:{region:INT32?}? price:FLOAT64? stock:<INT32?>?}"}, history(t, got))
	requireNoSecret(t, p)
}

func TestABatchHasOneSchemaForEachCollection(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, plain)
	p.Start()
	p.Stop()
	db.Fill("c", 50, func(i int) any { return bson.M{fmt.Sprint("field", i): i} })
	p.Start()
	requireAllFit(t, p.Sink.WaitCount(50))
	require.Less(t, len(p.Sink.Batches()), 50)
	for _, batch := range p.Sink.Batches() {
		require.Len(t, history(t, batch), 1)
	}
}

func TestAnAvroConsumerWritesAWholeCopyUnderItsFirstSchema(t *testing.T) {
	db := newDatabase(t)
	const count = 400
	random := bsontest.NewRandom(1, "a", "b", "c")
	db.Fill("c", count, func(i int) any {
		shapes := []string{
			`{"price":10,"at":{"$date":"2024-03-13T15:04:05.12Z"},"tags":[],"address":{"city":"Köln"}}`,
			`{"price":10.5,"at":null,"tags":["a",null],"lines":[{"sku":"x","n":{"$numberLong":"9007199254740993"}},{}]}`,
			`{"price":{"$numberDecimal":"1.10"},"photo":{"$binary":{"base64":"AQID","subType":"00"}},"address":"unknown","grid":[[1],[2.5]]}`,
		}
		return bson.M{"known": harness.Doc(t, shapes[i%len(shapes)]), "by": keyedByIDs(i), "varied": random.Document(2)}
	})
	p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: plain, read_batch_size: 2}`)
	p.Start()
	got := p.Sink.WaitCount(count)
	table := schematest.NewAvro(t, got[0].Schema)
	for _, m := range got {
		table.RequireRoundTrip(m.Body)
	}

	later := next(p, func() { db.Insert("c", `{"_id":1,"known":{"price":true},"by":{"no Avro name":{"n":1}}}`) })
	wider := schematest.NewAvro(t, later.Schema)
	for _, m := range p.Sink.Messages() {
		wider.RequireRoundTrip(m.Body)
	}
}
