package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

// workerTuning gives Debezium's producer the guarantees, the codec and the batch size of the redpanda output.
var workerTuning = []string{
	"key.converter=org.apache.kafka.connect.json.JsonConverter",
	"key.converter.schemas.enable=false",
	"value.converter=org.apache.kafka.connect.json.JsonConverter",
	"value.converter.schemas.enable=false",
	"producer.acks=all",
	"producer.enable.idempotence=true",
	"producer.max.in.flight.requests.per.connection=5",
	"producer.compression.type=snappy",
	"producer.batch.size=1000000",
	"producer.linger.ms=50",
}

// connectorTuning is for throughput. More snapshot threads would not help, as each takes a whole collection.
// The batch and the queue keep their default sizes: four times those take more memory and are no faster.
var connectorTuning = map[string]string{
	"max.batch.size":      "2048",
	"max.queue.size":      "8192",
	"snapshot.fetch.size": "10000",
	"poll.interval.ms":    "10",
	// Work that mongocdc's pipeline does not do.
	"extended.headers.enabled":   "false",
	"statistics.metrics.enabled": "false",
}

// debezium is one Kafka Connect worker, which stays warm from run to run.
type debezium struct {
	*localserver.Connect
	broker *localserver.Kafka
	url    string // of MongoDB
	runs   int
}

func (b *bench) startDebezium(ctx context.Context, broker *localserver.Kafka) (*debezium, error) {
	worker, err := localserver.StartConnect(ctx, broker, workerTuning...)
	return &debezium{Connect: worker, broker: broker, url: b.server.URL()}, err
}

// run does the work with a new connector, which has no offsets but those of w.position.
func (d *debezium) run(ctx context.Context, w work) (report, error) {
	d.runs++
	name := fmt.Sprint("debezium", d.runs)
	config := map[string]string{
		"connector.class":           "io.debezium.connector.mongodb.MongoDbConnector",
		"mongodb.connection.string": d.url,
		"topic.prefix":              name,
		"capture.mode":              "change_streams_update_full",
		// The narrowest stream, and a filter with no regular expression, cost the server least.
		"capture.scope":           "collection",
		"capture.target":          namespace(w),
		"filters.match.mode":      "literal",
		"collection.include.list": namespace(w),
	}
	maps.Copy(config, connectorTuning)
	var offsets []localserver.Offset
	if w.position != "" {
		token, err := bson.Marshal(bson.M{"_data": w.position})
		if err != nil {
			return report{}, err
		}
		offsets = append(offsets, localserver.Offset{
			Partition: map[string]any{"server_id": name},
			Offset:    map[string]any{"resume_token": base64.StdEncoding.EncodeToString(token)},
		})
	}
	r, err := fillTopic(ctx, d.broker, name+"."+namespace(w), w.messages, func() (writer, error) {
		return writer{d.PID(), func() error { return d.RemoveConnector(ctx, name) }}, d.AddConnector(ctx, name, config, offsets...)
	})
	if err != nil {
		return report{}, d.Explain(err)
	}
	return r, nil
}
