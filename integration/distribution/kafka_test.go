package distribution_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

// topics is what a consumer of a database's topics has seen.
type topics struct {
	t        *testing.T
	consumer *kgo.Client
	prefix   string
	// compacted maps "collection key" to the last value, and operations counts by header.
	compacted  map[string]string
	operations map[string]int
}

func (c *topics) await(want map[string]string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), harness.Patience)
	defer cancel()
	for !maps.Equal(c.compacted, want) {
		fetches := c.consumer.PollFetches(ctx)
		require.NoError(c.t, fetches.Err(), "the topics hold %v", c.compacted)
		for _, r := range fetches.Records() {
			key := strings.TrimPrefix(r.Topic, c.prefix) + " " + string(r.Key)
			if c.compacted[key] = string(r.Value); r.Value == nil {
				delete(c.compacted, key)
			}
			for _, header := range r.Headers {
				require.Contains(c.t, []string{"operation", "operation_time", "event_id"}, header.Key)
				if header.Key == "operation" {
					c.operations[string(header.Value)]++
				}
			}
		}
	}
}

// kafkaScene is what the Kafka examples need beside a database, all of whose collections they capture.
type kafkaScene struct {
	redis *localserver.Server
	seen  *topics
	env   []string
}

// fakeScene is a kafkaScene on kfake.
type fakeScene struct {
	kafkaScene
	kafka *kfake.Cluster
}

func startKafka(t *testing.T, db *harness.Database) fakeScene {
	t.Helper()
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(3))
	require.NoError(t, err)
	t.Cleanup(kafka.Close)
	return fakeScene{newKafkaScene(t, db, kafka.ListenAddrs()[0]), kafka}
}

func newKafkaScene(t *testing.T, db *harness.Database, broker string) kafkaScene {
	t.Helper()
	redis, err := localserver.StartRedis(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, redis.Close()) })
	consumer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.ConsumeRegex(), kgo.ConsumeTopics("^"+db.Name()),
		kgo.MetadataMinAge(50*time.Millisecond), kgo.MetadataMaxAge(100*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond))
	require.NoError(t, err)
	t.Cleanup(consumer.Close)
	return kafkaScene{
		redis: redis,
		seen:  &topics{t, consumer, db.Name() + ".", map[string]string{}, map[string]int{}},
		env:   append(db.Env(".*"), "KAFKA_BROKERS="+broker, "REDIS_URL=redis://"+redis.Address()),
	}
}

func TestKafkaExampleKeepsTopicsEqualToCollections(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	keepsTopicsEqualToCollections(t, db, startKafka(t, db).kafkaScene)
}

func keepsTopicsEqualToCollections(t *testing.T, db *harness.Database, k kafkaScene) {
	seen := k.seen

	// Its fields are out of alphabetical order, which a parsed body would not keep.
	db.Insert("orders", `{"_id": "a", "n": 1, "m": 0}`, `{"_id": "b"}`)
	db.Insert("price £", `{"_id": "p"}`)
	env := k.env
	example := harness.Example(t, "kafka.yaml")
	p := harness.NewProcess(t, env, "run", "--set", "input.mongodb_cdc.checkpoint_interval=100ms", example)
	p.Start()
	want := map[string]string{`orders {"_id":"a"}`: `{"_id":"a","n":1,"m":0}`, `orders {"_id":"b"}`: `{"_id":"b"}`,
		fmt.Sprintf(`price---%.12x {"_id":"p"}`, sha256.Sum256([]byte(db.Name()+".price £"))): `{"_id":"p"}`}
	seen.await(want)

	awaitMetric(t, p, `messages_total{.*collection="orders".*operation="read"`, 2, 2)
	awaitMetric(t, p, `snapshot_documents_done{.*collection="orders"`, 2, 2)
	awaitMetric(t, p, `snapshot_documents_estimated{.*collection="orders"`, 2, 2)
	awaitMetric(t, p, `messages_in_flight{`, 0, 0)
	awaitMetric(t, p, `bytes_in_flight{`, 0, 0)
	awaitMetric(t, p, `lag_seconds{`, 0, 1)
	awaitMetric(t, p, `last_checkpoint_timestamp_seconds{`, float64(time.Now().Unix()-600), float64(time.Now().Unix()+600))
	require.NoError(t, p.Terminate())

	db.Update("orders", `{"_id": "a"}`, `{"$set": {"n": 2}}`)
	db.Update("orders", `{"_id": "b"}`, `{"$set": {"n": 2}}`)
	db.Delete("orders", `{"_id": "b"}`)
	db.Insert("later", `{"_id": "l"}`)
	assert.Equal(t, new(true), statusOf(t, env, example).only(t).Checkpoint.Resumable)
	p.Start()
	want[`orders {"_id":"a"}`], want[`later {"_id":"l"}`] = `{"_id":"a","n":2,"m":0}`, `{"_id":"l"}`
	delete(want, `orders {"_id":"b"}`)
	seen.await(want)
	assert.Equal(t, map[string]int{"read": 3, "update": 1, "delete": 1, "insert": 1}, seen.operations)

	k.redis.Kill()
	awaitMetric(t, p, `errors_total{.*kind="checkpoint"`, 1, 1000)
}

// awaitMetric waits until the Prometheus series mongodb_cdc_<pattern> lies in a range.
func awaitMetric(t *testing.T, p *harness.Process, pattern string, least, most float64) {
	t.Helper()
	awaitSeries(t, p, "mongodb_cdc_"+pattern, least, most)
}

func awaitSeries(t *testing.T, p *harness.Process, pattern string, least, most float64) {
	t.Helper()
	series := regexp.MustCompile(`(?m)^` + pattern + `.* (\S+)$`)
	harness.Eventually(t, func() error {
		page, err := p.Get("/metrics")
		if match := series.FindStringSubmatch(page); match != nil {
			if value, _ := strconv.ParseFloat(match[1], 64); least <= value && value <= most {
				return nil
			}
		}
		return fmt.Errorf("no %s from %v to %v (%w) in:\n%s", pattern, least, most, err, page)
	})
}
