package config

import (
	"encoding/json"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/connection"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

var jsonModes = map[string]extjson.Mode{"canonical": extjson.Canonical, "relaxed": extjson.Relaxed, "plain": extjson.Plain}

// Parse checks the fields of Spec. Its error names every field that is wrong.
func Parse(parsed *service.ParsedConfig) (*Config, error) {
	r := &reader{ParsedConfig: parsed}
	conn, err := connection.Parse(parsed)
	r.problems = append(r.problems, err)

	c := &Config{
		Connection: conn,
		Scope:      r.scope(),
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
		JSONMode:      jsonModes[oneOf(r, "json_marshal_mode", "canonical", "relaxed", "plain")],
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

func (r *reader) scope() Scope {
	database, resources := r.text("database"), r.Resources()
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
	own := func() []string { return connection.Own(resources, database) }
	return Scope{Database: database, Names: names, Patterns: patterns, own: own}
}

// captured refuses a setting for a collection that is not captured: a typo
// would otherwise switch it off in silence.
func (r *reader) captured(field string, scope Scope, collection string) {
	if !scope.Captures(collection) {
		r.refuse(field, "collection %q is not captured: correct the name, or add it to collections", collection)
	}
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

func (r *reader) backfills(scope Scope) []Backfill {
	var all []Backfill
	for _, entry := range read(r, r.FieldObjectList, "backfills") {
		b := Backfill{ID: read(r, entry.FieldString, "id"), Collection: read(r, entry.FieldString, "collection")}
		if b.ID == "" || slices.ContainsFunc(all, func(other Backfill) bool { return other.ID == b.ID }) {
			r.refuse("backfills", "id %q is empty or used twice", b.ID)
		}
		r.captured("backfills", scope, b.Collection)
		if filter := []byte(strings.TrimSpace(read(r, entry.FieldString, "filter"))); len(filter) > 0 {
			// The driver's parser ignores whatever follows the first value.
			if !json.Valid(filter) || filter[0] != '{' {
				r.refuse("backfills", "the filter of %q is not a JSON object; quote its keys, and write types as Extended JSON", b.ID)
			} else if err := bson.UnmarshalExtJSON(filter, false, &b.Filter); err != nil {
				r.refuse("backfills", "the filter of %q is not Extended JSON: %w", b.ID, err)
			}
		}
		all = append(all, b)
	}
	return all
}

func (r *reader) gap(scope Scope, snapshot bool) Gap {
	const changedAt = "gap_repair.changed_at"
	g := Gap{
		Reset:     oneOf(r, "on_unresumable_position", "fail", "reset") == "reset",
		Margin:    r.duration("gap_repair.margin", 0),
		changedAt: read(r, r.FieldStringMap, changedAt),
	}
	for collection, field := range g.changedAt {
		if collection != anyCollection {
			r.captured(changedAt, scope, collection)
		}
		if slices.ContainsFunc(strings.Split(field, "."), func(part string) bool { return part == "" || part[0] == '$' }) {
			r.refuse(changedAt, "%q is not a dotted field name", field)
		}
	}
	if parsed := r.Namespace("gap_repair"); parsed.Contains("known_keys") {
		g.KnownKeys = func() (*service.OwnedInput, error) { return r.FieldInput("gap_repair", "known_keys") }
	}
	g.Repair = snapshot || len(g.changedAt) > 0 || g.KnownKeys != nil
	return g
}

func (r *reader) excluded(scope Scope) perCollection[*exclude.Paths] {
	const field = "exclude_fields"
	lists := map[string][]string{}
	for collection, value := range read(r, r.FieldAnyMap, field) {
		if collection != anyCollection {
			r.captured(field, scope, collection)
		}
		list, err := value.FieldStringList()
		if err != nil {
			r.refuse(field, "the value for %q must be a list of dotted paths", collection)
		}
		lists[collection] = list
	}
	compiled := perCollection[*exclude.Paths]{}
	for collection, list := range lists {
		paths, err := exclude.Compile(slices.Concat(list, lists[anyCollection]))
		if err != nil {
			r.refuse(field, "%q: %w", collection, err)
		} else if path, overlaps := paths.Overlap("_id"); overlaps {
			r.refuse(field, "path %q overlaps _id, which identifies every message; remove it", path)
		}
		compiled[collection] = paths
	}
	return compiled
}
