// Package redpanda registers the redpanda output, which writes to Kafka or
// Redpanda through franz-go. It keeps the order of a key within a batch. Order
// between batches is the input's job.
package redpanda

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/lint"
)

const (
	fieldSeedBrokers     = "seed_brokers"
	fieldTopic           = "topic"
	fieldKey             = "key"
	fieldPartitioner     = "partitioner"
	fieldPartition       = "partition"
	fieldTimestamp       = "timestamp_ms"
	fieldBatching        = "batching"
	fieldMetadata        = "metadata"
	fieldClientID        = "client_id"
	fieldCompression     = "compression"
	fieldIdempotent      = "idempotent_write"
	fieldAcks            = "acks"
	fieldRequests        = "max_in_flight_requests"
	fieldRetries         = "record_retries"
	fieldDeliveryTimeout = "record_delivery_timeout"
	fieldMaxMessageBytes = "max_message_bytes"
	fieldRequestBytes    = "broker_write_max_bytes"
	fieldBufferedRecords = "max_buffered_records"
	fieldBufferedBytes   = "max_buffered_bytes"
	fieldTimeout         = "timeout"
	fieldOverhead        = "request_timeout_overhead"
	fieldIdleTimeout     = "conn_idle_timeout"
	fieldMetadataAge     = "metadata_max_age"
	fieldAutoCreate      = "allow_auto_topic_creation"
	fieldTLS             = "tls"

	acksAll = "all"

	byKey  = "murmur2_hash"
	manual = "manual"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Writes to Kafka or Redpanda: by default idempotently, with acks from all replicas, partitioned by the murmur2 hash of the key. An empty body is a tombstone.").
		Fields(
			service.NewStringListField(fieldSeedBrokers).Description("Broker addresses. An entry may hold several, separated by commas."),
			service.NewInterpolatedStringField(fieldTopic).Description("The topic of each record."),
			service.NewInterpolatedStringField(fieldKey).Description("The key of each record. An empty key is no key.").Default(""),
			service.NewStringAnnotatedEnumField(fieldPartitioner, map[string]string{
				byKey:          "By the key's hash, as the Java client does.",
				"round_robin":  "Each partition in turn, whatever the key.",
				"least_backup": "The partition with the fewest records waiting, whatever the key.",
				manual:         "The one that `partition` gives.",
			}).Description("How a record's partition is chosen. Kafka keeps order only within a partition.").Default(byKey).Advanced(),
			service.NewInterpolatedStringField(fieldPartition).Description("The partition of each record, from 0. Only with `partitioner: manual`.").Default("").Advanced(),
			service.NewInterpolatedStringField(fieldTimestamp).
				Description("The timestamp of each record, in milliseconds since 1970. When empty: the time of the write.").Default("").Advanced(),
			service.NewOutputMaxInFlightField().Default(256),
			service.NewBatchPolicyField(fieldBatching),
			service.NewMetadataFilterField(fieldMetadata).Description("The metadata to send as headers. None is sent by default."),
			service.NewStringField(fieldClientID).Description("The name that brokers know this client by.").Default("benthos").Advanced(),
			service.NewStringEnumField(fieldCompression, names(codecs)...).Description("How record batches are compressed.").Default("snappy").Advanced(),
			service.NewBoolField(fieldIdempotent).Description("Whether brokers discard a record that the client sends twice. It needs `acks: all`.").Default(true).Advanced(),
			service.NewStringEnumField(fieldAcks, names(ackLevels)...).
				Description("Who must have a record before it counts as written: all in-sync replicas, the leader, or nobody. Only `all` survives the loss of a broker.").
				Default(acksAll).Advanced(),
			service.NewIntField(fieldRequests).
				Description("The most requests under way to one broker, without `idempotent_write`. Above 1, a retry can reorder records. With `idempotent_write` there are up to 5, in order, whatever this says.").
				Default(1).Advanced(),
			service.NewIntField(fieldRetries).Description("How often a record is sent again before its write fails. `0` is no limit.").Default(0).Advanced(),
			service.NewDurationField(fieldDeliveryTimeout).Description("How long a record may wait before its write fails: `1s` or more, or `0s` for no limit.").Default("0s").Advanced(),
			service.NewStringField(fieldMaxMessageBytes).
				Description("The largest record batch before compression, and so the largest record, from `1KiB` to `512MiB`. Keep it within the topic's `max.message.bytes`.").
				Default("1MiB").Advanced(),
			service.NewStringField(fieldRequestBytes).
				Description("The largest request, from `max_message_bytes` to `1GiB`. Keep it within the brokers' `socket.request.max.bytes`. The default grows to twice `max_message_bytes`.").
				Default("100MiB").Advanced(),
			service.NewIntField(fieldBufferedRecords).Description("The most records that the client holds. Further writes wait.").Default(10_000).Advanced(),
			service.NewStringField(fieldBufferedBytes).
				Description("The most bytes that the client holds. Further writes wait, and a larger record is refused. `0` is no limit.").Default("0").Advanced(),
			service.NewDurationField(fieldTimeout).Description("How long a broker may take over a write before it is retried.").Default("10s").Advanced(),
			service.NewDurationField(fieldOverhead).Description("How long past a request's own timeout a silent connection is kept.").Default("10s").Advanced(),
			service.NewDurationField(fieldIdleTimeout).Description("A connection that is idle for this long is closed, within as long again.").Default("20s").Advanced(),
			service.NewDurationField(fieldMetadataAge).Description("How often the client asks anew for brokers and partitions.").Default("1m").Advanced(),
			service.NewBoolField(fieldAutoCreate).Description("Whether to ask the brokers to create a missing topic. They must allow it too.").Default(true).Advanced(),
			service.NewTLSToggledField(fieldTLS),
			saslField(),
		)
}

func init() {
	service.MustRegisterBatchOutput("redpanda", lint.With("redpanda", spec(), parse),
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			policy, policyErr := conf.FieldBatchPolicy(fieldBatching)
			inFlight, inFlightErr := conf.FieldMaxInFlight()
			out, err := newOutput(conf, res.Logger(), res.Metrics())
			return out, policy, inFlight, errors.Join(policyErr, inFlightErr, err)
		})
}
