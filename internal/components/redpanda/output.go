package redpanda

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var errBehind = errors.New("an earlier record of the batch with the same topic and key failed, and this one must follow it")

type output struct {
	encoder
	// client is made on first use, because Benthos does not close an output
	// whose pipeline fails to start. It reconnects by itself.
	client func() (*kgo.Client, error)
}

func newOutput(conf *service.ParsedConfig, log *service.Logger) (*output, error) {
	enc, err := parseEncoder(conf)
	if err != nil {
		return nil, err
	}
	opts, err := clientOptions(conf, enc.limit)
	if err != nil {
		return nil, err
	}
	opts = append(opts, kgo.WithLogger(warnings{log}))
	return &output{enc, sync.OnceValues(func() (*kgo.Client, error) { return kgo.NewClient(opts...) })}, nil
}

func (o *output) Connect(ctx context.Context) error {
	client, err := o.client()
	if err != nil {
		return err
	}
	if err := client.Ping(ctx); err != nil {
		return fmt.Errorf("no broker accepts the connection: check %s, %s and %s: %w", fieldSeedBrokers, fieldTLS, fieldSASL, err)
	}
	return nil
}

// WriteBatch fails single messages. A failed record also fails the later ones
// with its topic and key: otherwise its retry would be the last that a consumer
// sees of that key. They are not sent when the failure is known beforehand.
func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	client, err := o.client()
	if err != nil {
		return err
	}
	records, errs := o.records(batch)
	for i, r := range records {
		if r != nil && size(r) > int(o.limit) {
			errs[i] = fmt.Errorf("a record of %d bytes for topic %s is over %s (%d): raise that, and the topic's max.message.bytes with it",
				size(r), r.Topic, fieldMaxMessageBytes, o.limit)
		}
	}
	failFollowers(records, errs)

	sending, index := make([]*kgo.Record, 0, len(records)), make(map[*kgo.Record]int, len(records))
	for i, r := range records {
		if errs[i] == nil {
			sending, index[r] = append(sending, r), i
		}
	}
	for _, result := range client.ProduceSync(ctx, sending...) {
		if result.Err != nil {
			errs[index[result.Record]] = explain(result.Record, result.Err)
		}
	}
	failFollowers(records, errs)
	return batchError(batch, errs)
}

func failFollowers(records []*kgo.Record, errs []error) {
	type lane struct{ topic, key string }
	failed := map[lane]bool{}
	for i, r := range records {
		switch {
		case r == nil:
		case errs[i] != nil:
			failed[lane{r.Topic, string(r.Key)}] = true
		case len(failed) > 0 && failed[lane{r.Topic, string(r.Key)}]:
			errs[i] = errBehind
		}
	}
}

func explain(r *kgo.Record, err error) error {
	switch {
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge):
		return fmt.Errorf("the broker refused the batch that holds a record of %d bytes: raise max.message.bytes of topic %s to at least %s: %w",
			size(r), r.Topic, fieldMaxMessageBytes, err)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("topic %s does not exist: create it, or turn on %s here and automatic creation on the brokers: %w", r.Topic, fieldAutoCreate, err)
	default:
		return fmt.Errorf("writing to topic %s: %w", r.Topic, err)
	}
}

// batchError is nil if all of errs are. The first failure is its headline.
func batchError(batch service.MessageBatch, errs []error) error {
	var failures *service.BatchError
	for i, err := range errs {
		if err == nil {
			continue
		}
		if failures == nil {
			failures = service.NewBatchError(batch, err)
		}
		failures = failures.Failed(i, err)
	}
	if failures == nil {
		return nil
	}
	return failures
}

func (o *output) Close(context.Context) error {
	client, err := o.client()
	if err == nil {
		client.Close()
	}
	return err
}

// warnings passes on what franz-go says of failures that it retries, which
// would otherwise be a silent stall.
type warnings struct{ log *service.Logger }

func (warnings) Level() kgo.LogLevel { return kgo.LogLevelWarn }

func (w warnings) Log(_ kgo.LogLevel, msg string, keyvals ...any) { w.log.With(keyvals...).Warn(msg) }
