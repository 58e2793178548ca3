package config

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/connection"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// Parse checks the fields of Spec. Its error names every field that is wrong.
func Parse(parsed *service.ParsedConfig) (*Config, error) {
	r := &reader{ParsedConfig: parsed}
	conn, err := connection.Parse(parsed)
	r.problems = append(r.problems, err)

	c := &Config{
		Connection: conn,
		Scope:      r.scope(conn),
		Checkpoint: Checkpoint{
			Cache:        r.text("checkpoint_cache"),
			Key:          r.text("checkpoint_key"),
			Interval:     r.duration("checkpoint_interval", 0),
			Limit:        r.count("checkpoint_limit"),
			WriteTimeout: r.duration("checkpoint_write_timeout", time.Millisecond),
		},
		Snapshot: Snapshot{
			Enabled:     read(r, r.FieldBool, "stream_snapshot"),
			Parallelism: r.count("snapshot_parallelism"),
			AutoBucket:  read(r, r.FieldBool, "snapshot_auto_bucket_sharding"),
			Order:       oneOf(r, "snapshot_order", BeforeStream, Interleaved),
		},
		ReadBatchSize: r.count("read_batch_size"),
		ReadMaxWait:   r.duration("read_max_wait", time.Millisecond),
		DocumentMode:  oneOf(r, "document_mode", UpdateLookup, Images, PartialUpdate, ChangeEvent),
		JSONMode:      extjson.Modes[oneOf(r, "json_marshal_mode", "canonical", "relaxed", "plain")],
		ControlEvents: read(r, r.FieldBool, "control_events"),
		Ordering:      oneOf(r, "ordering", OrderByDocument, OrderStrictly, OrderNone),
		BufferBytes:   r.bufferBytes(),
		ReplayNacks:   read(r, r.FieldBool, service.AutoRetryNacksToggleFieldName),
	}
	c.Snapshot.Backfills = r.backfills(c.Scope)
	c.StartAt = r.startAt(c.Snapshot.Enabled)
	c.FullDocument = r.fullDocument(c.DocumentMode)
	c.Gap = r.gap(c.Scope, c.Snapshot.Enabled)
	c.excluded = r.excluded(c.Scope)
	if err := r.err(); err != nil {
		return nil, err
	}
	return c, nil
}

func (r *reader) scope(server connection.Config) Scope {
	database := r.text("database")
	if slices.Contains([]string{"admin", "config", "local"}, database) {
		r.refuse("database", "MongoDB has no change stream for its internal database %q", database)
	} else if strings.ContainsAny(database, "/\\. \"$\x00") {
		r.refuse("database", "%q is not a valid database name", database)
	}
	names := slices.Compact(slices.Sorted(slices.Values(read(r, r.FieldStringList, "collections"))))
	for _, name := range names {
		if isSystem(name) {
			r.refuse("collections", "MongoDB has no change stream for the system collection %q", name)
		} else if name == "" || strings.ContainsAny(name, "$\x00") {
			r.refuse("collections", "%q is not a valid collection name", name)
		}
	}
	texts := read(r, r.FieldStringList, "collection_patterns")
	patterns, err := CompilePatterns(texts)
	if err != nil {
		r.refuse("collection_patterns", "%w", err)
	}
	if len(names)+len(texts) == 0 {
		r.refuse("collections", "name at least one collection, or set collection_patterns")
	}
	return Scope{Database: database, Names: names, Patterns: patterns, Own: connection.OwnIn(r.Resources(), database), server: server}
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

func (r *reader) fullDocument(mode DocumentMode) FullDocument {
	chosen := oneOf(r, "full_document", NoDocument, LookedUp, WhenAvailable, Required)
	if mode == ChangeEvent {
		return chosen
	}
	if chosen != LookedUp {
		r.refuse("full_document", "applies only to document_mode: %s", ChangeEvent)
	}
	return map[DocumentMode]FullDocument{UpdateLookup: LookedUp, Images: Required, PartialUpdate: NoDocument}[mode]
}
