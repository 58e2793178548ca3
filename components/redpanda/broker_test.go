package redpanda

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

// broker is a Kafka on loopback that creates missing topics, and has a topic t of one partition.
type broker struct {
	t       *testing.T
	address string
	admin   localserver.KafkaAdmin
}

// security is what a broker asks of a client. The values are Kafka's names.
type security string

const (
	open      security = "PLAINTEXT"
	login     security = "SASL_PLAINTEXT" // as user, by each of passwordMechanisms
	encrypted security = "SSL"            // with certificate

	user, password = "writer", "QZright"
)

var passwordMechanisms = []string{saslPlain, saslScram256, saslScram512}

// certificate signs itself, and is valid for loopback.
var certificate = sync.OnceValue(func() tls.Certificate {
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	return lender.TLS.Certificates[0]
})

func certificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate().Certificate[0]})
}

// startBroker gives kfake, or Apache Kafka under the build tag kafka. A test calls it once.
var startBroker = func(t *testing.T, asks security) broker {
	var opts []kfake.Opt
	switch asks {
	case open:
	case login:
		opts = append(opts, kfake.EnableSASL())
		for _, mechanism := range passwordMechanisms {
			opts = append(opts, kfake.Superuser(mechanism, user, password))
		}
	case encrypted:
		opts = append(opts, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{certificate()}}))
	}
	return startFake(t, opts...).broker
}

// fake is always kfake, for a test that steers the broker's answers.
type fake struct {
	broker
	*kfake.Cluster
}

func startFake(t *testing.T, opts ...kfake.Opt) fake {
	cluster, err := kfake.NewCluster(append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.AllowAutoTopicCreation())...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	address := cluster.ListenAddrs()[0]
	admin, err := localserver.NewKafkaAdmin(kgo.SeedBrokers(address))
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	return fake{broker{t, address, admin}, cluster}
}

func (b broker) createTopic(topic string, partitions int32, configs map[string]string) {
	require.NoError(b.t, b.admin.AddTopic(b.t.Context(), topic, partitions, configs))
}

func (b broker) deleteTopic(topic string) {
	require.NoError(b.t, b.admin.RemoveTopic(b.t.Context(), topic))
}

func build(t *testing.T, seeds, fields string) (*output, error) {
	conf, err := spec().ParseYAML(fmt.Sprintf("seed_brokers: [%q]\ntopic: ${! @topic.not_null() }\nkey: ${! @key }\n%s", seeds, fields), nil)
	require.NoError(t, err)
	return newOutput(conf, service.MockResources().Logger(), nil)
}

// output is not connected yet.
func (b broker) output(fields string) *output {
	out, err := build(b.t, b.address, fields)
	require.NoError(b.t, err)
	b.t.Cleanup(func() { assert.NoError(b.t, out.Close(context.Background())) })
	return out
}

// read returns every record of a topic.
func (b broker) read(topic string) (records []*kgo.Record) {
	total, err := b.admin.Written(b.t.Context(), topic)
	require.NoError(b.t, err)
	client, err := kgo.NewClient(kgo.SeedBrokers(b.address), kgo.ConsumeTopics(topic))
	require.NoError(b.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.t.Context(), time.Minute)
	defer cancel()
	for len(records) < int(total) {
		fetches := client.PollFetches(ctx)
		require.NoError(b.t, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// pairs returns every record of t as key=value.
func (b broker) pairs() (pairs []string) {
	for _, r := range b.read("t") {
		pairs = append(pairs, string(r.Key)+"="+string(r.Value))
	}
	return pairs
}

// batchOf makes a message for a topic from each key=value.
func batchOf(topic string, pairs ...string) (batch service.MessageBatch) {
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		msg := service.NewMessage([]byte(value))
		msg.MetaSetMut("topic", topic)
		msg.MetaSetMut("key", key)
		batch = append(batch, msg)
	}
	return batch
}

// failures writes a batch that must fail, and returns the errors by index.
func failures(t *testing.T, out *output, batch service.MessageBatch) map[int]error {
	index, failed := batch.Index(), map[int]error{}
	batchErr, ok := errors.AsType[*service.BatchError](out.WriteBatch(t.Context(), batch))
	require.True(t, ok, "the write must fail with a batch error")
	batchErr.WalkMessagesIndexedBy(index, func(i int, _ *service.Message, err error) bool {
		if err != nil {
			failed[i] = err
		}
		return true
	})
	return failed
}
