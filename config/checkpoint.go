package config

import (
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Checkpoint says where the checkpoint is written.
type Checkpoint struct {
	Cache        string
	Key          string
	WriteTimeout time.Duration
}

func checkpointFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField("checkpoint_cache").
			Description("The label of the cache resource that keeps the checkpoint. Use one that survives a restart and does not expire entries."),
		service.NewStringField("checkpoint_key").
			Description("The checkpoint's key in the cache. A second copy is kept under the same key with the suffix `_backup`. One running input per key.").
			Default("mongodb_cdc_checkpoint"),
		service.NewDurationField("checkpoint_interval").
			Description("How often the checkpoint is written while it moves; `0s` writes after every acknowledgement. It is also written before the first read, when a copy is wholly acknowledged, and on shutdown.").
			Default("5s"),
		service.NewIntField("checkpoint_limit").
			Description("The most messages in flight. No batch is larger.").
			Default(1000),
		service.NewDurationField("checkpoint_write_timeout").
			Description("Bounds each cache write, so that a slow cache cannot hold up shutdown.").
			Default("10s").Advanced(),
	}
}

func (r *reader) checkpoint() Checkpoint {
	return Checkpoint{
		Cache:        r.text("checkpoint_cache"),
		Key:          r.text("checkpoint_key"),
		WriteTimeout: r.duration("checkpoint_write_timeout", time.Millisecond),
	}
}
