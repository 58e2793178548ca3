package redpanda

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/mongocdc/mongocdc/internal/acks"
)

type output struct {
	encoder
	reporter *reporter
	// shared carries all writes at once, and mixes their records in its batches.
	shared producer
	// exclusive serves only the write that holds isolating, so a refusal there is that write's own.
	exclusive producer
	isolating sync.Mutex
}

func newOutput(conf *service.ParsedConfig, log *service.Logger, metrics *service.Metrics) (*output, error) {
	c, err := parse(conf)
	if err != nil {
		return nil, err
	}
	for _, warning := range c.warnings {
		log.Warn(warning)
	}
	r := newReporter(log, metrics)
	c.add(kgo.WithLogger(r))
	return &output{encoder: c.encoder, reporter: r, shared: producer{opts: c.opts}, exclusive: producer{opts: c.opts}}, nil
}

func (o *output) Connect(ctx context.Context) error {
	if err := o.shared.ping(ctx); err != nil {
		return fmt.Errorf("no broker accepts the connection: check %s, %s and %s: %w", fieldSeedBrokers, fieldTLS, fieldSASL, err)
	}
	return nil
}

// WriteBatch fails single messages, each with the later ones of its topic and key.
func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	records, errs := o.records(batch)
	(&write{output: o, records: records, errs: errs}).run(ctx)

	// When all failed, acks.Error gives each the first one's error. If that opens with errRefused,
	// a fallback would set aside records that were not refused, so it gets a prefix.
	notRefused := func(err error) bool { return !errors.Is(err, errRefused) }
	if len(errs) > 1 && !slices.Contains(errs, nil) && slices.ContainsFunc(errs, notRefused) {
		return fmt.Errorf("all %d records failed, the first with: %w", len(errs), errs[0])
	}
	return acks.Error(batch, errs)
}

func (o *output) Close(context.Context) error {
	o.shared.close()
	o.exclusive.close()
	return nil
}
