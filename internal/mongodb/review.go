package mongodb

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// Review warns of and refuses what only the server can show about the options.
func (s *Source) Review(ctx context.Context, collections []*cdc.Collection) ([]string, error) {
	warnings, err := s.unmatched(ctx, collections)
	for _, coll := range collections {
		err = cmp.Or(err, s.CheckKnownKeys(coll))
		if coll.KeyHidden {
			warnings = append(warnings, fmt.Sprintf("This user may not learn the shard key of collection %q, so its document_key is _id alone; grant find on config.collections to include it", s.Name(coll.Namespace)))
		}
	}
	return warnings, err
}

// unmatched names each part of the scope that captures nothing, as a typo would.
func (s *Source) unmatched(ctx context.Context, collections []*cdc.Collection) (warnings []string, err error) {
	scope := s.Scope
	for _, name := range scope.Names {
		if !slices.ContainsFunc(collections, func(c *cdc.Collection) bool { return c.Collection == name }) {
			warnings = append(warnings, fmt.Sprintf("Collection %q does not exist yet; it is captured once it is created", name))
		}
	}
	for _, text := range scope.Patterns.Texts {
		pattern, err := cdc.CompilePatterns([]string{text})
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(collections, func(c *cdc.Collection) bool { return pattern.Match(c.Collection) }) {
			warnings = append(warnings, fmt.Sprintf("Pattern %#q matches no collection yet; it is a regular expression for the whole name, such as `orders_.*`", text))
		}
	}
	absent := func(name string) bool {
		return name != cdc.AnyCollection && !slices.Contains(scope.Names, name) && !slices.ContainsFunc(collections, func(c *cdc.Collection) bool { return c.Collection == name })
	}
	for _, setting := range []struct {
		field, effect string
		names         []string
	}{
		{"exclude_fields or include_fields", "the fields are not excluded", s.Exclusions.Names()},
		{"filters", "the filter does not apply", slices.Sorted(maps.Keys(s.Filters))},
		{"ignore_updates", "the updates are not ignored", s.IgnoredUpdates.Names()},
		{"map_fields", "the fields are not made maps", s.Mapped},
	} {
		for _, name := range setting.names {
			if absent(name) {
				warnings = append(warnings, fmt.Sprintf("%s names collection %q, which does not exist yet; if that is a typo, %s", setting.field, name, setting.effect))
			}
		}
	}
	for _, text := range scope.Databases.Texts {
		pattern, err := cdc.CompilePatterns([]string{text})
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(collections, func(c *cdc.Collection) bool { return pattern.Match(c.Database) }) {
			warnings = append(warnings, fmt.Sprintf("Database pattern %#q matches no database with a captured collection yet; it is a regular expression for the whole name, such as `tenant_.*`", text))
		}
	}
	if scope.Database == "" || slices.ContainsFunc(collections, func(c *cdc.Collection) bool { return c.Database == scope.Database }) {
		return warnings, nil
	}
	all, err := connection.ListCollections(ctx, s.DatabaseOf(cdc.Namespace{Database: scope.Database}), nil)
	if err != nil {
		return warnings, fmt.Errorf("cannot list the collections of database %q: %w", scope.Database, err)
	}
	if len(all) == 0 {
		warnings = append(warnings, fmt.Sprintf("Database %q does not exist yet, so nothing is captured; check its name and case, and url", scope.Database))
	}
	return warnings, nil
}
