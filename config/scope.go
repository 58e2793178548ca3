package config

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

func scopeFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField("database").
			Description("The database to capture. Required unless `database_patterns` is set.").
			Default(""),
		service.NewStringListField("database_patterns").
			Description("RE2 patterns, each matched against a database's whole name, and never `admin`, `local` or `config`. One stream and one position serve all, and new databases are captured as they appear. Collection names, patterns and the settings by collection apply in each. Needs the role `readAnyDatabase`.").
			Example([]string{"tenant_.*"}).
			Default([]string{}),
		service.NewStringListField("collections").
			Description("Literal names of the collections to capture. Required unless `collection_patterns` is set. One that does not exist yet is captured once it is created.").
			Default([]string{}),
		service.NewStringListField("collection_patterns").
			Description("RE2 patterns, each matched against a collection's whole name. New matches are captured as they appear. They never match `system.*`, a temporary collection of the server's (as `$out` makes), a view, a time-series collection, or a collection that a mongocdc component of the same process writes to.").
			Example([]string{"orders_.*"}).
			Default([]string{}),
		service.NewStringMapField("filters").
			Description("Maps a collection name, or `\"*\"` for those with no entry, to a query in Extended JSON. Only matching documents are sent, and no value of another but its key leaves the server. One that starts to match is sent whole, and one that stops is a `delete`. Only with `document_mode: update_lookup`.").
			Example(map[string]any{"orders": `{"region": "eu"}`}).
			Default(map[string]any{}),
		service.NewAnyMapField("ignore_updates").
			Description("Maps a collection name, or `\"*\"` for all, to dotted paths, written as in `exclude_fields`. An update that touches nothing else gives no message and no lookup, unless it touches the document's key or a field that its filter reads.").
			Example(map[string]any{"users": []any{"last_seen", "devices.*.pinged_at"}}).
			Default(map[string]any{}),
	}
}

func (r *reader) scope() cdc.Scope {
	database, databaseTexts := read(r, r.FieldString, "database"), read(r, r.FieldStringList, "database_patterns")
	databases, err := cdc.CompilePatterns(databaseTexts)
	if err != nil {
		r.refuse("database_patterns", "%w", err)
	}
	for _, text := range databaseTexts {
		if text == "" || cdc.IsInternalDatabase(text) {
			r.refuse("database_patterns", "%q can match no database that has a change stream", text)
		}
	}
	switch {
	case database == "" && len(databaseTexts) == 0:
		r.refuse("database", "must not be empty, unless database_patterns is set")
	case cdc.IsInternalDatabase(database):
		r.refuse("database", "MongoDB has no change stream for its internal database %q", database)
	case strings.ContainsAny(database, "/\\. \"$\x00"):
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
	return cdc.Scope{Database: database, Databases: databases, Names: names, Patterns: patterns}
}

func (r *reader) source(conn connection.Config, scope cdc.Scope, c *Config) mongodb.Options {
	return mongodb.Options{
		Connection: conn, Scope: scope, Own: connection.OwnOf(r.Resources()),
		Mode: c.Render.Mode, FullDocument: c.Render.FullDocument, Exclusions: c.Render.Exclusions,
		BatchSize: r.count("read_batch_size"), MaxWait: r.duration("read_max_wait", time.Millisecond),
		BatchGrows: r.leftOut("read_batch_size"), MaxCursors: r.count("max_cursors"),
		Filters: r.filters(scope, c.Render.Mode), IgnoredUpdates: r.ignoredUpdates(scope),
		Mapped: slices.Sorted(maps.Keys(c.Render.Maps)), NeedsShardKeys: c.KnownKeys != nil,
	}
}

func (r *reader) filters(scope cdc.Scope, mode cdc.DocumentMode) cdc.PerCollection[*mongodb.Filter] {
	const field = "filters"
	filters := cdc.PerCollection[*mongodb.Filter]{}
	for collection, text := range read(r, r.FieldStringMap, field) {
		if collection != cdc.AnyCollection {
			r.captured(field, scope, collection)
		}
		filter, err := mongodb.ParseFilter(text)
		if err != nil {
			r.refuse(field, "the filter of %q: %w", collection, err)
		}
		filters[collection] = filter
	}
	if len(filters) > 0 && mode != cdc.UpdateLookup {
		r.refuse(field, "needs document_mode: %s, since a document that starts to match must be sent whole", cdc.UpdateLookup)
	}
	return filters
}

// filterDigests has "" for a collection that is read whole.
func filterDigests(opts mongodb.Options) cdc.PerCollection[string] {
	digests := cdc.PerCollection[string]{}
	for collection, filter := range opts.Filters {
		digests[collection] = ""
		if filter != nil {
			digests[collection] = strconv.FormatUint(xxhash.Sum64(filter.Query), 16)
		}
	}
	return digests
}

func (r *reader) ignoredUpdates(scope cdc.Scope) exclude.ByCollection {
	const field = "ignore_updates"
	compiled := exclude.ByCollection{}
	for collection, list := range r.pathLists(field, scope) {
		if slices.ContainsFunc(list, func(path string) bool { return strings.HasPrefix(path+".", "_id.") }) {
			r.refuse(field, "%q: a change of _id cannot be ignored, since it identifies every message; remove the path", collection)
		}
		paths, err := exclude.Compile(list)
		if err != nil {
			r.refuse(field, "%q: %w", collection, err)
		}
		compiled[collection] = paths
	}
	return compiled
}
