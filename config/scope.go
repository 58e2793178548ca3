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
			Description("The database to capture."),
		service.NewStringListField("collections").
			Description("Literal names of the collections to capture. Required unless `collection_patterns` is set. One that does not exist yet is captured once it is created.").
			Default([]string{}),
		service.NewStringListField("collection_patterns").
			Description("RE2 patterns, each matched against a collection's whole name. New matches are captured as they appear. They never match `system.*`, a temporary collection of the server's (as `$out` makes), a view, a time-series collection, or a collection that a mongocdc component of the same process writes to.").
			Example([]string{"orders_.*"}).
			Default([]string{}),
	}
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

func (r *reader) source(conn connection.Config, scope cdc.Scope, c *Config) mongodb.Options {
	return mongodb.Options{
		Connection: conn, Scope: scope, Own: connection.OwnIn(r.Resources(), scope.Database),
		Mode: c.Render.Mode, FullDocument: c.Render.FullDocument, Exclusions: c.Render.Exclusions,
		BatchSize: r.count("read_batch_size"), MaxWait: r.duration("read_max_wait", time.Millisecond),
		NeedsShardKeys: c.KnownKeys != nil,
	}
}

func filterDigests(mongodb.Options) cdc.PerCollection[string] { return nil }
