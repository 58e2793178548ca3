package config

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
	"github.com/mongocdc/mongocdc/internal/render"
)

// Parse checks the fields of Spec. Its error names every field that is wrong.
func Parse(parsed *service.ParsedConfig) (*Config, error) {
	r := &reader{ParsedConfig: parsed}
	conn, err := connection.Parse(parsed)
	r.problems = append(r.problems, err)

	scope := r.scope()
	c := &Config{
		Checkpoint: Checkpoint{
			Cache:        r.text("checkpoint_cache"),
			Key:          r.text("checkpoint_key"),
			WriteTimeout: r.duration("checkpoint_write_timeout", time.Millisecond),
		},
		AutoBucket: read(r, r.FieldBool, "snapshot_auto_bucket_sharding"),
		KnownKeys:  r.knownKeys(),
		Render: render.Options{
			Mode:       oneOf(r, "document_mode", cdc.UpdateLookup, cdc.Images, cdc.PartialUpdate, cdc.ChangeEvent),
			JSON:       extjson.Modes[oneOf(r, "json_marshal_mode", "canonical", "relaxed", "plain")],
			Exclusions: r.excluded(scope),
		},
	}
	c.Render.FullDocument = r.fullDocument(c.Render.Mode)
	c.Source = mongodb.Options{
		Connection: conn, Scope: scope, Own: connection.OwnIn(r.Resources(), scope.Database),
		Mode: c.Render.Mode, FullDocument: c.Render.FullDocument, Exclusions: c.Render.Exclusions,
		BatchSize: r.count("read_batch_size"), MaxWait: r.duration("read_max_wait", time.Millisecond),
		NeedsShardKeys: c.KnownKeys != nil,
	}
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

func (r *reader) scope() cdc.Scope {
	database := r.text("database")
	if slices.Contains([]string{"admin", "config", "local"}, database) {
		r.refuse("database", "MongoDB has no change stream for its internal database %q", database)
	} else if strings.ContainsAny(database, "/\\. \"$\x00") {
		r.refuse("database", "%q is not a valid database name", database)
	}
	names := slices.Compact(slices.Sorted(slices.Values(read(r, r.FieldStringList, "collections"))))
	for _, name := range names {
		if strings.HasPrefix(name, "system.") {
			r.refuse("collections", "MongoDB has no change stream for the system collection %q", name)
		} else if name == "" || strings.ContainsAny(name, "$\x00") {
			r.refuse("collections", "%q is not a valid collection name", name)
		}
	}
	texts := read(r, r.FieldStringList, "collection_patterns")
	patterns, err := cdc.CompilePatterns(texts)
	if err != nil {
		r.refuse("collection_patterns", "%w", err)
	}
	if len(names)+len(texts) == 0 {
		r.refuse("collections", "name at least one collection, or set collection_patterns")
	}
	return cdc.Scope{Database: database, Names: names, Patterns: patterns}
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

func (r *reader) fullDocument(mode cdc.DocumentMode) cdc.FullDocument {
	chosen := oneOf(r, "full_document", cdc.NoDocument, cdc.LookedUp, cdc.WhenAvailable, cdc.Required)
	if mode == cdc.ChangeEvent {
		return chosen
	}
	if chosen != cdc.LookedUp {
		r.refuse("full_document", "applies only to document_mode: %s", cdc.ChangeEvent)
	}
	return map[cdc.DocumentMode]cdc.FullDocument{cdc.UpdateLookup: cdc.LookedUp, cdc.Images: cdc.Required, cdc.PartialUpdate: cdc.NoDocument}[mode]
}
