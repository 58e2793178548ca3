//go:build kafka

package distribution_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

// TestApacheKafka runs kafka.yaml against one real broker, a scenario at a time.
func TestApacheKafka(t *testing.T) {
	kafka, err := localserver.StartKafka(t.Context(), localserver.KafkaOptions{Properties: []string{"num.partitions=3", "log.cleaner.backoff.ms=100"}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, kafka.Close()) })

	t.Run("topics equal collections", func(t *testing.T) {
		db := harness.NewDatabase(t, harness.OneMember)
		keepsTopicsEqualToCollections(t, db, newKafkaScene(t, db, kafka.Address()))
	})
	t.Run("a compacted topic is the collection", func(t *testing.T) { compactsToTheCollection(t, kafka) })
	t.Run("a restart loses and reorders nothing", func(t *testing.T) { outlivesRestarts(t, kafka) })
}

// ordersTopic is the topic to which the running example writes the collection orders.
type ordersTopic struct {
	t     *testing.T
	db    *harness.Database
	kafka *localserver.Kafka
	name  string
	p     *harness.Process
}

func startOrdersTopic(t *testing.T, db *harness.Database, kafka *localserver.Kafka, configs map[string]string) ordersTopic {
	name := db.Name() + ".orders"
	require.NoError(t, kafka.Admin.AddTopic(t.Context(), name, 3, configs))
	p := harness.NewProcess(t, newKafkaScene(t, db, kafka.Address()).env, "run", harness.Example(t, "kafka.yaml"))
	p.Start()
	return ordersTopic{t, db, kafka, name, p}
}

// awaitWritten waits until the topic has taken that many records or more.
func (o ordersTopic) awaitWritten(least int) {
	o.t.Helper()
	harness.Eventually(o.t, func() error {
		written, err := o.kafka.Admin.Written(o.t.Context(), o.name)
		if err == nil && written < int64(least) {
			return fmt.Errorf("the topic has taken %d records of %d", written, least)
		}
		return err
	})
}

// read returns each key's values in order, as a new consumer finds them. A tombstone is nil.
func (o ordersTopic) read() map[string][][]byte {
	ctx, cancel := context.WithTimeout(o.t.Context(), harness.Patience)
	defer cancel()
	listed, err := o.kafka.Admin.ListEndOffsets(ctx, o.name)
	require.NoError(o.t, err)
	require.NoError(o.t, listed.Error())
	unread := map[int32]int64{} // the end of each partition that has more
	for partition, end := range listed[o.name] {
		if end.Offset > 0 {
			unread[partition] = end.Offset
		}
	}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(o.kafka.Address()), kgo.ConsumeTopics(o.name))
	require.NoError(o.t, err)
	defer consumer.Close()
	values := map[string][][]byte{}
	for len(unread) > 0 {
		fetches := consumer.PollFetches(ctx)
		require.NoError(o.t, fetches.Err())
		for _, r := range fetches.Records() {
			values[string(r.Key)] = append(values[string(r.Key)], r.Value)
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	return values
}

// collection returns the documents by key, as the driver writes them.
func (o ordersTopic) collection() map[string][]byte {
	cursor, err := o.db.Collection("orders").Find(o.t.Context(), bson.D{})
	require.NoError(o.t, err)
	var found []bson.Raw
	require.NoError(o.t, cursor.All(o.t.Context(), &found))
	documents := map[string][]byte{}
	for _, doc := range found {
		documents[orderKey(int(doc.Lookup("_id").AsInt64()))], err = bson.MarshalExtJSON(doc, false, false)
		require.NoError(o.t, err)
	}
	return documents
}

func orderKey(id int) string { return fmt.Sprintf(`{"_id":{"$numberInt":"%d"}}`, id) }

func orderAt(id, revision int) bson.D {
	return bson.D{{Key: "_id", Value: id}, {Key: "revision", Value: revision}}
}

func compactsToTheCollection(t *testing.T, kafka *localserver.Kafka) {
	const documents, deleted = 300, 100
	db := harness.NewDatabase(t, harness.OneMember)
	db.Fill("orders", documents, func(i int) any { return orderAt(i, 0) })
	o := startOrdersTopic(t, db, kafka, map[string]string{"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"})
	o.awaitWritten(documents)
	db.Update("orders", `{}`, `{"$inc": {"revision": 1}}`)
	o.awaitWritten(2 * documents)
	db.Delete("orders", bson.M{"_id": bson.M{"$lt": deleted}})
	db.Insert("orders", orderAt(0, 2)) // a key that comes back after its tombstone

	written := 2*documents + deleted + 1
	var topic map[string][][]byte
	harness.Eventually(t, func() error {
		// The cleaner leaves a partition's last segment alone, and only a new record begins another.
		const more = 20
		db.Fill("orders", more, func(i int) any { return orderAt(written+i, 0) })
		written += more
		o.awaitWritten(written)
		topic = o.read()
		for key, values := range topic {
			if len(values) > 1 {
				return fmt.Errorf("%s still has %d records", key, len(values))
			}
		}
		return nil
	})

	want := map[string][][]byte{}
	for id := range deleted {
		want[orderKey(id)] = [][]byte{nil}
	}
	for key, document := range o.collection() {
		want[key] = [][]byte{document}
	}
	assert.Equal(t, want, topic)
}

func outlivesRestarts(t *testing.T, kafka *localserver.Kafka) {
	const documents, roundsInAStep = 200, 20
	db := harness.NewDatabase(t, harness.OneMember)
	db.Fill("orders", documents, func(i int) any { return orderAt(i, 0) })
	o := startOrdersTopic(t, db, kafka, nil)
	o.awaitWritten(documents)

	// A replace carries its own document, where updates may share one lookup. So every revision is due.
	revisions := []int{0}
	revise := func() {
		var models []mongo.WriteModel
		for range roundsInAStep {
			revision := len(revisions)
			revisions = append(revisions, revision)
			for id := range documents {
				models = append(models, mongo.NewReplaceOneModel().SetFilter(bson.M{"_id": id}).SetReplacement(orderAt(id, revision)))
			}
		}
		_, err := db.Collection("orders").BulkWrite(t.Context(), models)
		require.NoError(t, err)
	}

	// The crash comes while the broker has requests that it has not answered.
	revise()
	require.NoError(t, kafka.Freeze())
	revise()
	awaitMetric(t, o.p, `messages_in_flight{`, 1, 1e9)
	kafka.Kill()
	revise()
	require.NoError(t, kafka.Start(t.Context()))

	// The clean stop comes as the backlog drains.
	o.awaitWritten(documents*(1+roundsInAStep) + 1)
	require.NoError(t, kafka.Stop(t.Context()))
	revise()
	require.NoError(t, kafka.Start(t.Context()))
	o.awaitWritten(documents * len(revisions))
	awaitMetric(t, o.p, `messages_in_flight{`, 0, 0)
	require.NoError(t, o.p.Terminate())

	topic := o.read()
	require.Len(t, topic, documents)
	for key, document := range o.collection() {
		values := topic[key]
		require.Equal(t, string(document), string(values[len(values)-1]), "the last record of %s", key)
		var firstSeen []int // a revision may come twice
		for _, value := range values {
			var order struct{ Revision int }
			require.NoError(t, json.Unmarshal(value, &order))
			if !slices.Contains(firstSeen, order.Revision) {
				firstSeen = append(firstSeen, order.Revision)
			}
		}
		require.Equal(t, revisions, firstSeen, key)
	}
}
