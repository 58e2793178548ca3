package redpanda

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Upper bounds on the framing of a batch of one record, and of each header.
const (
	recordFraming = 96
	headerFraming = 10
)

// lastTimestamp is in 2262. franz-go counts in nanoseconds, which end there.
const lastTimestamp = math.MaxInt64 / int64(time.Millisecond)

// encoder turns messages into records.
type encoder struct {
	topic, key           *service.InterpolatedString
	headers              *service.MetadataFilter
	partition, timestamp *number // nil unless set

	limit      int    // of a record's size
	limitField string // the field that sets it
}

// number is an interpolated field that gives a whole number from 0 to most.
type number struct {
	field string
	text  *service.InterpolatedString
	most  int64
}

func (n *number) parse(text string) (value int64, ok bool) {
	value, err := strconv.ParseInt(text, 10, 64)
	return value, err == nil && value >= 0 && value <= n.most
}

// apply sets the field in each record, or else fails the record. It keeps one
// that fails, whose topic and key say which others must wait for it.
func (n *number) apply(batch service.MessageBatch, records []*kgo.Record, errs []error, set func(*kgo.Record, int64)) {
	if n == nil {
		return
	}
	texts := batch.InterpolationExecutor(n.text)
	for i, r := range records {
		if errs[i] != nil {
			continue
		}
		text, err := texts.TryString(i)
		value, ok := n.parse(text)
		switch {
		case err != nil:
			errs[i] = fmt.Errorf("%s: %w", n.field, err)
		case !ok:
			errs[i] = fmt.Errorf("%s: %.40q is not a whole number from 0 to %d", n.field, text, n.most)
		default:
			set(r, value)
		}
	}
}

// records gives, for each message, its record and the reason, if any, that it cannot be sent.
func (e encoder) records(batch service.MessageBatch) ([]*kgo.Record, []error) {
	topics, keys := batch.InterpolationExecutor(e.topic), batch.InterpolationExecutor(e.key)
	records, errs := make([]*kgo.Record, len(batch)), make([]error, len(batch))
	headers := newHeaderMaker(e.headers)
	for i, msg := range batch {
		topic, topicErr := topics.TryString(i)
		key, keyErr := keys.TryBytes(i)
		value, valueErr := msg.AsBytes()
		switch {
		case topicErr != nil:
			errs[i] = fmt.Errorf("%s: %w", fieldTopic, topicErr)
		case topic == "":
			errs[i] = errors.New(fieldTopic + ": is empty for this message")
		case keyErr != nil:
			errs[i] = fmt.Errorf("%s: %w", fieldKey, keyErr)
		case valueErr != nil:
			errs[i] = valueErr
		default:
			records[i] = &kgo.Record{Topic: topic, Key: nullIfEmpty(key), Value: nullIfEmpty(value), Headers: headers.of(msg)}
		}
	}
	e.partition.apply(batch, records, errs, func(r *kgo.Record, n int64) { r.Partition = int32(n) })
	e.timestamp.apply(batch, records, errs, func(r *kgo.Record, n int64) { r.Timestamp = time.UnixMilli(n) })
	return records, errs
}

func nullIfEmpty(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	return b
}

// size is at least that of a batch that holds only r.
func size(r *kgo.Record) int {
	n := recordFraming + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += headerFraming + len(h.Key) + len(h.Value)
	}
	return n
}
