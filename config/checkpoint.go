package config

import (
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// shortestLease leaves a renewal 60 ms.
const shortestLease = 100 * time.Millisecond

// Checkpoint says where the checkpoint is written.
type Checkpoint struct {
	Cache        string
	Key          string
	WriteTimeout time.Duration
	// Lease is zero if it is off.
	Lease time.Duration
}

// Where names the checkpoint in logs and errors.
func (c Checkpoint) Where() string { return fmt.Sprintf("key %q of cache %q", c.Key, c.Cache) }

func checkpointFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField("checkpoint_cache").
			Description("The label of the cache resource that keeps the checkpoint. Use one that survives a restart and does not expire entries."),
		service.NewStringField("checkpoint_key").
			Description("The checkpoint's key in the cache. It also begins the keys of the input's other entries, such as `_backup` and `_lease`. Only instances of one pipeline may share it.").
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
		service.NewDurationField("lease").
			Description("One instance at a time works on a checkpoint key, and the others stand by. One of them takes over at once after a graceful stop, or this long after the holder goes silent. A holder that cannot renew the lease in the cache stops sending. `0s` turns it off.").
			Default("10s"),
	}
}

func (r *reader) checkpoint() Checkpoint {
	lease := r.duration("lease", 0)
	if lease > 0 && lease < shortestLease {
		r.refuse("lease", "must be at least %v, or 0s to turn it off, not %v", shortestLease, lease)
	}
	return Checkpoint{
		Lease:        lease,
		Cache:        r.text("checkpoint_cache"),
		Key:          r.text("checkpoint_key"),
		WriteTimeout: r.duration("checkpoint_write_timeout", time.Millisecond),
	}
}
