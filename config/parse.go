package config

import (
	"math"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// leastStaleKeys take about 200 KB, which is not worth a listing of the source.
const leastStaleKeys = 50_000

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
	c.Requests = r.requests(c.Engine.StopWhen)
	if err := r.err(); err != nil {
		return nil, err
	}
	return c, nil
}

func (r *reader) engine(c *Config) engine.Options {
	scope := c.Source.Scope
	o := engine.Options{
		Scope:         scope,
		Checkpoint:    c.Checkpoint.Where(),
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
		LeastStale:    leastStaleKeys,
		OnDrop:        oneOf(r, "on_drop", engine.KeepRows, engine.DeleteRows),
		StopWhen:      oneOf(r, "stop_when", engine.Never, engine.Copied, engine.CaughtUp),
		Excluding:     c.Render.Exclusions.Names(),
		ControlEvents: read(r, r.FieldBool, "control_events"),
		Limit:         r.count("checkpoint_limit"),
		Ordering:      oneOf(r, "ordering", engine.OrderByDocument, engine.OrderStrictly, engine.OrderNone),
		ReplayNacks:   read(r, r.FieldBool, service.AutoRetryNacksToggleFieldName),
		Budget:        engine.NewBudget(r.size("buffer_bytes", 1), r.count("snapshot_parallelism"), c.Source.MaxCursors),
	}
	keyBytes := int64(r.size("remembered_keys", 0))
	o.StartAt = r.startAt(o.Snapshot)
	// Benthos fills in an absent gap_repair, so only its values show that it was set.
	if o.Snapshot || len(o.ChangedAt) > 0 || o.KnownKeys || o.Margin != defaultMargin {
		o.OnGap, o.KeyBytes = engine.Repair, keyBytes
	}
	if o.OnDrop == engine.DeleteRows && o.KeyBytes == 0 {
		r.refuse("on_drop", "delete needs remembered keys: set stream_snapshot: true or gap_repair, and leave remembered_keys above 0")
	}
	return o
}

func (r *reader) size(field string, least uint64) int {
	text := read(r, r.FieldString, field)
	size, err := humanize.ParseBytes(text)
	if err != nil || size < least || size > math.MaxInt/2 {
		what := "a size"
		if least > 0 {
			what += " above zero"
		}
		r.refuse(field, "%q is not %s, such as 64MiB", text, what)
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
