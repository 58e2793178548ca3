package config

import (
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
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
	}
}

var internalDatabases = []string{"admin", "config", "local"}

func (r *reader) scope() cdc.Scope {
	database, databaseTexts := read(r, r.FieldString, "database"), read(r, r.FieldStringList, "database_patterns")
	databases, err := cdc.CompilePatterns(databaseTexts)
	if err != nil {
		r.refuse("database_patterns", "%w", err)
	}
	for _, text := range databaseTexts {
		if text == "" || slices.Contains(internalDatabases, text) {
			r.refuse("database_patterns", "%q can match no database that has a change stream", text)
		}
	}
	if database == "" && len(databaseTexts) == 0 {
		r.refuse("database", "must not be empty, unless database_patterns is set")
	} else if slices.Contains(internalDatabases, database) {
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
	return cdc.Scope{Database: database, Databases: databases, Names: names, Patterns: patterns}
}

func (r *reader) source(conn connection.Config, scope cdc.Scope, c *Config) mongodb.Options {
	return mongodb.Options{
		Connection: conn, Scope: scope, Own: connection.OwnOf(r.Resources()),
		Mode: c.Render.Mode, FullDocument: c.Render.FullDocument, Exclusions: c.Render.Exclusions,
		BatchSize: r.count("read_batch_size"), MaxWait: r.duration("read_max_wait", time.Millisecond),
		NeedsShardKeys: c.KnownKeys != nil,
	}
}

func filterDigests(mongodb.Options) cdc.PerCollection[string] { return nil }
