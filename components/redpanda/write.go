package redpanda

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	errBehind = errors.New("an earlier record of the batch with the same topic and key failed, and this one must follow it")
	// errRefused opens the error of a record that can never be written as it is,
	// and no other error. Pipelines match its text in fallback_error.
	errRefused = errors.New("record refused")
)

// write is one batch on its way. Its methods take indexes into the batch, in ascending order.
type write struct {
	*output
	records []*kgo.Record // nil for a message that gives no record
	errs    []error       // of each message's latest attempt
}

func (w *write) run(ctx context.Context) {
	var sendable []int
	for i, r := range w.records {
		switch {
		case w.errs[i] != nil:
		case size(r) > w.limit:
			w.errs[i] = fmt.Errorf("%w: a record of %d bytes for topic %s is over %s (%d): raise that, and the topic's max.message.bytes with it",
				errRefused, size(r), r.Topic, w.limitField, w.limit)
		default:
			sendable = append(sendable, i)
		}
	}
	if len(sendable) == 0 {
		return
	}
	defer w.reporter.watch(w.records[sendable[0]].Topic)()

	w.send(ctx, &w.shared, sendable)
	if suspects := w.failedWith(badRecord, sendable); len(suspects) > 0 {
		w.isolating.Lock()
		defer w.isolating.Unlock()
		w.isolate(ctx, suspects)
	}
	for _, i := range sendable {
		if w.errs[i] != nil {
			w.errs[i] = explain(w.records[i], w.errs[i])
		}
	}
}

// badRecord reports whether the broker blames the content of a record batch.
// franz-go then fails all that it holds for the partition, from any write.
func badRecord(err error) bool {
	return errors.Is(err, kerr.MessageTooLarge) || errors.Is(err, kerr.RecordListTooLarge) ||
		errors.Is(err, kerr.InvalidRecord) || errors.Is(err, kerr.InvalidTimestamp)
}

// isolate sends records in ever smaller groups, until each is written or has been refused alone.
func (w *write) isolate(ctx context.Context, suspects []int) {
	for half := range slices.Chunk(suspects, (len(suspects)+1)/2) {
		w.send(ctx, &w.exclusive, half)
		if failed := w.failedWith(badRecord, half); len(half) > 1 && len(failed) > 0 {
			w.isolate(ctx, failed)
		}
	}
}

// send makes a second attempt at the records whose topic was deleted, for which p then has a new client.
func (w *write) send(ctx context.Context, p *producer, indexes []int) {
	w.attempt(ctx, p, indexes)
	again := w.failedWith(topicDeleted, indexes)
	warned := map[string]bool{}
	for _, i := range again {
		if topic := w.records[i].Topic; topicDeleted(w.errs[i]) && !warned[topic] {
			warned[topic] = true
			w.reporter.log.Warnf("Topic %s was deleted. Writes go to the new topic of that name, which lacks the earlier records: add a backfill to restore them", topic)
		}
	}
	if len(again) > 0 {
		w.attempt(ctx, p, again)
	}
}

func (w *write) attempt(ctx context.Context, p *producer, indexes []int) {
	for _, i := range indexes {
		w.errs[i] = nil
	}
	w.failFollowers()
	sending, indexOf := make([]*kgo.Record, 0, len(indexes)), make(map[*kgo.Record]int, len(indexes))
	for _, i := range indexes {
		if w.errs[i] == nil {
			sending, indexOf[w.records[i]] = append(sending, w.records[i]), i
		}
	}
	for _, result := range p.produce(ctx, sending) {
		w.errs[indexOf[result.Record]] = result.Err
	}
	w.failFollowers()
}

// failedWith returns the records whose error matches, with those that wait
// behind another. It returns none if no error matches.
func (w *write) failedWith(matches func(error) bool, indexes []int) []int {
	if !slices.ContainsFunc(indexes, func(i int) bool { return w.errs[i] != nil && matches(w.errs[i]) }) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(indexes), func(i int) bool { return !matches(w.errs[i]) && !errors.Is(w.errs[i], errBehind) })
}

// failFollowers fails each record that comes after a failed one with its topic
// and key. Otherwise the retry of that one would be the last that a consumer sees.
func (w *write) failFollowers() {
	type topicKey struct{ topic, key string }
	failed := map[topicKey]bool{}
	for i, r := range w.records {
		switch {
		case r == nil:
		case w.errs[i] != nil:
			failed[topicKey{r.Topic, string(r.Key)}] = true
		case len(failed) > 0 && failed[topicKey{r.Topic, string(r.Key)}]:
			w.errs[i] = errBehind
		}
	}
}

func explain(r *kgo.Record, err error) error {
	switch {
	case errors.Is(err, kerr.InvalidRecord):
		return fmt.Errorf("%w: topic %s takes no such record (a compacted topic needs a %s): %w", errRefused, r.Topic, fieldKey, err)
	case errors.Is(err, kerr.InvalidTimestamp):
		return fmt.Errorf("%w: topic %s takes no record stamped %s: mend %s or the clock, or raise the topic's message.timestamp.before.max.ms or message.timestamp.after.max.ms: %w",
			errRefused, r.Topic, r.Timestamp.UTC().Format(time.RFC3339), fieldTimestamp, err)
	case badRecord(err):
		return fmt.Errorf("%w: the broker will not take a record of %d bytes: raise max.message.bytes of topic %s: %w", errRefused, size(r), r.Topic, err)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("topic %s does not exist: create it, or turn on %s here and automatic creation on the brokers: %w", r.Topic, fieldAutoCreate, err)
	case errors.Is(err, kgo.ErrRecordTimeout):
		return fmt.Errorf("topic %s took no record within %s: %w", r.Topic, fieldDeliveryTimeout, err)
	default:
		return fmt.Errorf("writing to topic %s: %w", r.Topic, err)
	}
}
