// Package redpanda registers the redpanda output, which writes to Kafka or
// Redpanda through franz-go. It keeps the order of a key within a batch. Order
// between batches is the input's job.
package redpanda

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	fieldSeedBrokers     = "seed_brokers"
	fieldTopic           = "topic"
	fieldKey             = "key"
	fieldBatching        = "batching"
	fieldMetadata        = "metadata"
	fieldClientID        = "client_id"
	fieldCompression     = "compression"
	fieldMaxMessageBytes = "max_message_bytes"
	fieldTimeout         = "timeout"
	fieldAutoCreate      = "allow_auto_topic_creation"
	fieldTLS             = "tls"

	// A request must hold a record batch, and franz-go caps it at 1 GiB.
	smallestLimit, largestLimit = 1 << 10, 512 << 20
	defaultRequestBytes         = 100 << 20
)

var codecs = map[string]kgo.CompressionCodec{
	"none":   kgo.NoCompression(),
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Writes to Kafka or Redpanda: idempotently, with acks from all replicas, partitioned by the murmur2 hash of the key. An empty body is a tombstone.").
		Fields(
			service.NewStringListField(fieldSeedBrokers).Description("Broker addresses. An entry may hold several, separated by commas."),
			service.NewInterpolatedStringField(fieldTopic).Description("The topic of each record."),
			service.NewInterpolatedStringField(fieldKey).Description("The key of each record. An empty key is no key.").Default(""),
			service.NewOutputMaxInFlightField().Default(256),
			service.NewBatchPolicyField(fieldBatching),
			service.NewMetadataFilterField(fieldMetadata).Description("The metadata to send as headers. None is sent by default."),
			service.NewStringField(fieldClientID).Description("The name that brokers know this client by.").Default("benthos").Advanced(),
			service.NewStringEnumField(fieldCompression, "none", "gzip", "snappy", "lz4", "zstd").
				Description("How record batches are compressed.").Default("snappy").Advanced(),
			service.NewStringField(fieldMaxMessageBytes).
				Description("The largest record batch before compression, and so the largest record. Keep it within the topic's `max.message.bytes`.").
				Default("1MiB").Advanced(),
			service.NewDurationField(fieldTimeout).Description("How long a broker may take over a write before it is retried.").Default("10s").Advanced(),
			service.NewBoolField(fieldAutoCreate).Description("Whether to ask the brokers to create a missing topic.").Default(true).Advanced(),
			service.NewTLSToggledField(fieldTLS),
			saslField(),
		)
}

func init() {
	service.MustRegisterBatchOutput("redpanda", spec(),
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			policy, policyErr := conf.FieldBatchPolicy(fieldBatching)
			inFlight, inFlightErr := conf.FieldMaxInFlight()
			out, err := newOutput(conf, res.Logger(), res.Metrics())
			return out, policy, inFlight, errors.Join(policyErr, inFlightErr, err)
		})
}

func parseEncoder(conf *service.ParsedConfig) (e encoder, err error) {
	if e.topic, err = conf.FieldInterpolatedString(fieldTopic); err != nil {
		return e, err
	}
	if e.key, err = conf.FieldInterpolatedString(fieldKey); err != nil {
		return e, err
	}
	if e.headers, err = conf.FieldMetadataFilter(fieldMetadata); err != nil {
		return e, fmt.Errorf("%s: %w", fieldMetadata, err)
	}
	text, err := conf.FieldString(fieldMaxMessageBytes)
	if err != nil {
		return e, err
	}
	limit, err := humanize.ParseBytes(text)
	if err != nil || limit < smallestLimit || limit > largestLimit {
		return e, fmt.Errorf("%s: %q is not a size from 1KiB to 512MiB", fieldMaxMessageBytes, text)
	}
	e.limit = int32(limit)
	return e, nil
}

func parseSeeds(conf *service.ParsedConfig) ([]string, error) {
	entries, err := conf.FieldStringList(fieldSeedBrokers)
	if err != nil {
		return nil, err
	}
	seeds := strings.FieldsFunc(strings.Join(entries, ","), func(r rune) bool { return r == ',' || r == ' ' })
	if len(seeds) == 0 {
		return nil, fmt.Errorf("%s: is empty: list at least one broker as host:port", fieldSeedBrokers)
	}
	return seeds, nil
}

func clientOptions(conf *service.ParsedConfig, limit int32) ([]kgo.Opt, error) {
	seeds, seedsErr := parseSeeds(conf)
	clientID, clientErr := conf.FieldString(fieldClientID)
	compression, compressionErr := conf.FieldString(fieldCompression)
	timeout, timeoutErr := conf.FieldDuration(fieldTimeout)
	autoCreate, createErr := conf.FieldBool(fieldAutoCreate)
	tlsConfig, useTLS, tlsErr := conf.FieldTLSToggled(fieldTLS)
	mechanisms, saslErr := parseSASL(conf)
	if err := errors.Join(seedsErr, clientErr, compressionErr, timeoutErr, createErr, tlsErr, saslErr); err != nil {
		return nil, err
	}
	codec, ok := codecs[compression]
	if !ok {
		return nil, fmt.Errorf("%s: %q is not one of none, gzip, snappy, lz4 and zstd", fieldCompression, compression)
	}

	opts := []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(clientID),
		kgo.SASL(mechanisms...),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.RecordPartitioner(kgo.StickyKeyPartitioner(nil)),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerBatchMaxBytes(limit),
		kgo.BrokerMaxWriteBytes(max(defaultRequestBytes, 2*limit)),
		kgo.ProduceRequestTimeout(timeout),
		// Only a shutdown cancels a write, and it must not wait for a dead broker.
		kgo.AllowIdempotentProduceCancellation(),
	}
	if autoCreate {
		opts = append(opts, kgo.AllowAutoTopicCreation())
	}
	if useTLS {
		opts = append(opts, kgo.DialTLSConfig(cmp.Or(tlsConfig, &tls.Config{MinVersion: tls.VersionTLS12})))
	}
	return opts, kgo.ValidateOpts(opts...)
}
