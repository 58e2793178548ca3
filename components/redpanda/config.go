package redpanda

import (
	"cmp"
	"crypto/tls"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
)

// The bounds of sizes and times are franz-go's.
const (
	// A request must hold a record batch.
	smallestBatch, largestBatch    = 1 << 10, 512 << 20
	defaultRequest, largestRequest = 100 << 20, 1 << 30

	shortestWait, longestWait = 100 * time.Millisecond, 15 * time.Minute
	longestOnTheWire          = math.MaxInt32 * time.Millisecond
	metadataMinAge            = 5 * time.Second
)

var (
	codecs = map[string]kgo.CompressionCodec{
		"none":   kgo.NoCompression(),
		"gzip":   kgo.GzipCompression(),
		"snappy": kgo.SnappyCompression(),
		"lz4":    kgo.Lz4Compression(),
		"zstd":   kgo.ZstdCompression(),
	}
	ackLevels    = map[string]kgo.Acks{acksAll: kgo.AllISRAcks(), "leader": kgo.LeaderAck(), "none": kgo.NoAck()}
	partitioners = map[string]kgo.Partitioner{
		byKey:          kgo.StickyKeyPartitioner(nil),
		"round_robin":  kgo.RoundRobinPartitioner(),
		"least_backup": kgo.LeastBackupPartitioner(),
		manual:         kgo.ManualPartitioner(),
	}
)

// config is what the fields say, once they are checked.
type config struct {
	encoder encoder
	opts    []kgo.Opt
	// warnings name the settings that can lose or reorder records.
	warnings []string
}

func parse(conf *service.ParsedConfig) (*config, error) {
	c, r := &config{}, &reader{conf: conf}
	c.readConnection(r)
	c.readRecords(r)
	c.readDelivery(r)
	c.readSizes(r)
	if len(r.faults) > 0 {
		return nil, errors.Join(r.faults...)
	}
	return c, kgo.ValidateOpts(c.opts...)
}

func (c *config) add(opts ...kgo.Opt) { c.opts = append(c.opts, opts...) }

func (c *config) readConnection(r *reader) {
	entries := read(r, fieldSeedBrokers, r.conf.FieldStringList)
	seeds := strings.FieldsFunc(strings.Join(entries, ","), func(r rune) bool { return r == ',' || r == ' ' })
	if len(seeds) == 0 {
		r.refuse(fieldSeedBrokers, "is empty: list at least one broker as host:port")
	}
	mechanisms, err := parseSASL(r.conf)
	if err != nil {
		r.faults = append(r.faults, err)
	}
	metadataAge := r.duration(fieldMetadataAge, 10*time.Millisecond, time.Hour)
	c.add(
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(read(r, fieldClientID, r.conf.FieldString)),
		kgo.SASL(mechanisms...),
		kgo.RequestTimeoutOverhead(r.duration(fieldOverhead, shortestWait, longestWait)),
		kgo.ConnIdleTimeout(r.duration(fieldIdleTimeout, shortestWait, longestWait)),
		kgo.MetadataMaxAge(metadataAge),
		kgo.MetadataMinAge(min(metadataAge, metadataMinAge)),
	)
	if read(r, fieldAutoCreate, r.conf.FieldBool) {
		c.add(kgo.AllowAutoTopicCreation())
	}
	tlsConfig, useTLS, err := r.conf.FieldTLSToggled(fieldTLS)
	r.check(fieldTLS, err)
	if useTLS {
		c.add(kgo.DialTLSConfig(cmp.Or(tlsConfig, &tls.Config{MinVersion: tls.VersionTLS12})))
	}
}

func (c *config) readRecords(r *reader) {
	e := &c.encoder
	e.topic = read(r, fieldTopic, r.conf.FieldInterpolatedString)
	e.key = read(r, fieldKey, r.conf.FieldInterpolatedString)
	e.headers = read(r, fieldMetadata, r.conf.FieldMetadataFilter)
	e.partition = r.number(fieldPartition, math.MaxInt32)
	e.timestamp = r.number(fieldTimestamp, lastTimestamp)

	name, partitioner := choose(r, fieldPartitioner, partitioners)
	switch {
	case name == manual && e.partition == nil:
		r.refuse(fieldPartition, "is required with %s: %s", fieldPartitioner, manual)
	case name != manual && e.partition != nil:
		r.refuse(fieldPartitioner, "is %s, which ignores %s: set it to %s", name, fieldPartition, manual)
	case name != manual && name != byKey:
		c.warnings = append(c.warnings, fieldPartitioner+": "+name+" spreads the records of one key over the partitions, so a consumer can get them out of order")
	}
	_, codec := choose(r, fieldCompression, codecs)
	c.add(kgo.RecordPartitioner(partitioner), kgo.ProducerBatchCompression(codec))
}

func (c *config) readDelivery(r *reader) {
	level, acks := choose(r, fieldAcks, ackLevels)
	requests := r.count(fieldRequests, 1)
	if read(r, fieldIdempotent, r.conf.FieldBool) {
		if level != acksAll {
			r.refuse(fieldAcks, "is %s, but %s needs %s: change the one, or turn the other off", level, fieldIdempotent, acksAll)
		}
		// A shutdown or a limit cancels a write, and must not wait for a dead broker.
		c.add(kgo.AllowIdempotentProduceCancellation())
	} else {
		c.add(kgo.DisableIdempotentWrite(), kgo.MaxProduceRequestsInflightPerBroker(requests))
		if requests > 1 {
			c.warnings = append(c.warnings, fieldRequests+" is above 1 without "+fieldIdempotent+", so a retry can put an older record of a key after a newer one")
		}
	}
	if level != acksAll {
		c.warnings = append(c.warnings, fieldAcks+": "+level+" counts a record as written before the replicas have it, so a broker that fails can lose it for good")
	}
	if retries := r.count(fieldRetries, 0); retries > 0 {
		c.add(kgo.RecordRetries(retries))
	}
	limit := read(r, fieldDeliveryTimeout, r.conf.FieldDuration)
	if limit != 0 && limit < time.Second {
		r.refuse(fieldDeliveryTimeout, "is %s: set it to 1s or more, or to 0s for no limit", limit)
	}
	c.add(kgo.RequiredAcks(acks), kgo.RecordDeliveryTimeout(limit), kgo.ProduceRequestTimeout(r.duration(fieldTimeout, shortestWait, longestOnTheWire)))
}

func (c *config) readSizes(r *reader) {
	batch := r.size(fieldMaxMessageBytes, smallestBatch, largestBatch)
	request := r.size(fieldRequestBytes, smallestBatch, largestRequest)
	if request == defaultRequest {
		request = max(request, 2*batch)
	} else if request < batch {
		r.refuse(fieldRequestBytes, "is less than %s: raise the one or lower the other", fieldMaxMessageBytes)
	}
	buffered := r.size(fieldBufferedBytes, 0, math.MaxInt)
	c.encoder.limit, c.encoder.limitField = batch, fieldMaxMessageBytes
	if buffered > 0 && buffered < batch {
		c.encoder.limit, c.encoder.limitField = buffered, fieldBufferedBytes
	}
	c.add(
		kgo.ProducerBatchMaxBytes(int32(batch)),
		kgo.BrokerMaxWriteBytes(int32(request)),
		kgo.MaxBufferedRecords(r.count(fieldBufferedRecords, 1)),
		kgo.MaxBufferedBytes(buffered),
	)
}
