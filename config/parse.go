package config

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// Parse checks the fields of Spec. Its error names every field that is wrong.
func Parse(parsed *service.ParsedConfig) (*Config, error) {
	r := &reader{ParsedConfig: parsed}
	conn, err := connection.Parse(parsed)
	r.problems = append(r.problems, err)

	scope := r.scope()
	c := &Config{
		Checkpoint: r.checkpoint(),
		AutoBucket: read(r, r.FieldBool, "snapshot_auto_bucket_sharding"),
		KnownKeys:  r.knownKeys(),
		Render:     r.render(scope),
	}
	c.Source = r.source(conn, scope, c)
	c.Engine = r.engine(c)
	if err := r.err(); err != nil {
		return nil, err
	}
	return c, nil
}

func (r *reader) engine(c *Config) engine.Options {
	scope := c.Source.Scope
	o := engine.Options{
		Scope:         scope,
		Checkpoint:    fmt.Sprintf("key %q of cache %q", c.Checkpoint.Key, c.Checkpoint.Cache),
		Interval:      r.duration("checkpoint_interval", 0),
		PollTime:      c.Source.MaxWait,
		Snapshot:      read(r, r.FieldBool, "stream_snapshot"),
		SnapshotOrder: oneOf(r, "snapshot_order", engine.BeforeStream, engine.Interleaved),
		Backfills:     r.backfills(scope),
		OnGap:         oneOf(r, "on_unresumable_position", engine.Fail, engine.Reset),
		ChangedAt:     r.changedAt(scope),
		Margin:        r.duration("gap_repair.margin", 0),
		KnownKeys:     c.KnownKeys != nil,
		Filters:       filterDigests(c.Source),
		Excluding:     c.Render.Exclusions.Names(),
		ControlEvents: read(r, r.FieldBool, "control_events"),
		Limit:         r.count("checkpoint_limit"),
		Ordering:      oneOf(r, "ordering", engine.OrderByDocument, engine.OrderStrictly, engine.OrderNone),
		ReplayNacks:   read(r, r.FieldBool, service.AutoRetryNacksToggleFieldName),
		Budget:        engine.NewBudget(r.bufferBytes(), r.count("snapshot_parallelism")),
	}
	o.StartAt = r.startAt(o.Snapshot)
	// Benthos fills in an absent gap_repair, so only its values show that it was set.
	if o.Snapshot || len(o.ChangedAt) > 0 || o.KnownKeys || o.Margin != defaultMargin {
		o.OnGap = engine.Repair
	}
	return o
}

func (r *reader) bufferBytes() int {
	text := read(r, r.FieldString, "buffer_bytes")
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size > math.MaxInt {
		r.refuse("buffer_bytes", "%q is not a size above zero, such as 64MiB", text)
		return 0
	}
	return int(size)
}

func (r *reader) startAt(snapshot bool) time.Time {
	text := read(r, r.FieldString, "start_at")
	if text == "" {
		return time.Time{}
	}
	at, err := time.Parse(time.RFC3339, text)
	switch {
	case err != nil:
		r.refuse("start_at", "%q is not an RFC 3339 time, such as 2026-01-31T09:00:00Z", text)
	case at.After(time.Now()):
		r.refuse("start_at", "%s is in the future", text)
	case at.Unix() < 1:
		r.refuse("start_at", "%s is before the start of any oplog", text)
	case snapshot:
		r.refuse("start_at", "cannot be set beside stream_snapshot: true, which copies the documents as they are now; remove one of them")
	}
	return at
}
