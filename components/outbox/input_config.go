package outbox

import (
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/store"
)

const (
	fieldBatchSize      = "batch_size"
	fieldPollInterval   = "poll_interval"
	fieldInitialBackoff = "initial_backoff"
	fieldMaxBackoff     = "max_backoff"
	fieldLease          = "lease"

	maxBatchSize = 10_000
)

func inputSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Dispatches the records that the `mongodb_outbox` output staged, in staging order.").
		Description("An ack marks a record dispatched. A rejection counts the attempt and sets the next one. A crash redelivers. "+
			"The body is the record's `Payload`. The metadata is its `Headers`, and `message_id`, `event_type`, `channel_id`, "+
			"`correlation_id`, `tenant_id`, `created_at`, `staged_at` and `attempt`.").
		Fields(store.Fields(defaultCollection)...).
		Fields(
			service.NewIntField(fieldBatchSize).
				Description("The most records in a batch. One batch is in flight at a time.").
				Default(500),
			service.NewDurationField(fieldPollInterval).
				Description("The wait between looks at an outbox in which nothing is due.").
				Default("200ms"),
			service.NewDurationField(fieldInitialBackoff).
				Description("The wait after a record's first rejection. It doubles with each further one.").
				Default("1s"),
			service.NewDurationField(fieldMaxBackoff).
				Description("The longest wait between two attempts.").
				Default("5m"),
			service.NewDurationField(fieldLease).
				Description("How long after a dispatcher crashes or hangs another one, or its own next run, takes over.").
				Default("10s"),
		)
}

type inputConfig struct {
	batchSize    int
	pollInterval time.Duration
	backoff      backoff
	lease        time.Duration
}

func parseInput(conf *service.ParsedConfig) (c inputConfig, err error) {
	if c.batchSize, err = conf.FieldInt(fieldBatchSize); err != nil {
		return c, err
	}
	if c.batchSize < 1 || c.batchSize > maxBatchSize {
		return c, fmt.Errorf("%s is %d: set it between 1 and %d", fieldBatchSize, c.batchSize, maxBatchSize)
	}
	for name, into := range map[string]*time.Duration{
		fieldPollInterval:   &c.pollInterval,
		fieldInitialBackoff: &c.backoff.initial,
		fieldMaxBackoff:     &c.backoff.longest,
		fieldLease:          &c.lease,
	} {
		if *into, err = conf.FieldDuration(name); err != nil {
			return c, err
		}
		if *into < time.Millisecond {
			return c, fmt.Errorf("%s is %s: set it to 1ms or more", name, *into)
		}
	}
	if c.backoff.initial > c.backoff.longest {
		return c, fmt.Errorf("%s is longer than %s: lower the one or raise the other", fieldInitialBackoff, fieldMaxBackoff)
	}
	return c, nil
}
