package redpanda

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Upper bounds on the framing of a batch of one record, and of each header.
const (
	recordFraming = 96
	headerFraming = 10
)

// encoder turns messages into records.
type encoder struct {
	topic, key *service.InterpolatedString
	headers    *service.MetadataFilter
	limit      int32 // of a record batch
}

// records gives, for each message, its record or the reason that it has none.
func (e encoder) records(batch service.MessageBatch) ([]*kgo.Record, []error) {
	topics, keys := batch.InterpolationExecutor(e.topic), batch.InterpolationExecutor(e.key)
	records, errs := make([]*kgo.Record, len(batch)), make([]error, len(batch))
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
			records[i] = &kgo.Record{Topic: topic, Key: nullIfEmpty(key), Value: nullIfEmpty(value), Headers: e.headersOf(msg)}
		}
	}
	return records, errs
}

func nullIfEmpty(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	return b
}

// headersOf uses WalkMut because Walk would serialise every value, a whole
// schema among them, before it asks the filter.
func (e encoder) headersOf(msg *service.Message) (headers []kgo.RecordHeader) {
	if e.headers.IsEmpty() {
		return nil
	}
	_ = e.headers.WalkMut(msg, func(key string, value any) error {
		headers = append(headers, kgo.RecordHeader{Key: key, Value: []byte(bloblang.ValueToString(value))})
		return nil
	})
	slices.SortFunc(headers, func(a, b kgo.RecordHeader) int { return strings.Compare(a.Key, b.Key) })
	return headers
}

// size is at least that of a batch that holds only r.
func size(r *kgo.Record) int {
	n := recordFraming + len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += headerFraming + len(h.Key) + len(h.Value)
	}
	return n
}
