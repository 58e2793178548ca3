package preflight

import (
	"context"
	"fmt"
	"slices"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/connection"
	"github.com/mongocdc/mongocdc/internal/source"
)

// unmatched names each part of the scope that captures nothing, as a typo would.
func unmatched(ctx context.Context, src *source.Source, collections []*source.Collection) (warnings []string, err error) {
	scope := src.Conf.Scope
	for _, name := range scope.Names {
		if !slices.ContainsFunc(collections, func(c *source.Collection) bool { return c.Name == name }) {
			warnings = append(warnings, fmt.Sprintf("Collection %q does not exist yet; it is captured once it is created", name))
		}
	}
	for _, text := range scope.Patterns.Texts {
		pattern, err := config.CompilePatterns([]string{text})
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(collections, func(c *source.Collection) bool { return pattern.Match(c.Name) }) {
			warnings = append(warnings, fmt.Sprintf("Pattern %#q matches no collection yet; it is a regular expression for the whole name, such as `orders_.*`", text))
		}
	}
	for _, name := range src.Conf.ExcludedCollections() {
		if !scope.Lists(name) && !slices.ContainsFunc(collections, func(c *source.Collection) bool { return c.Name == name }) {
			warnings = append(warnings, fmt.Sprintf("exclude_fields names collection %q, which does not exist yet; if that is a typo, the fields are not excluded", name))
		}
	}
	if len(collections) > 0 {
		return warnings, nil
	}
	all, err := connection.ListCollections(ctx, src.Database, nil)
	if err != nil {
		return warnings, fmt.Errorf("cannot list the collections of database %q: %w", scope.Database, err)
	}
	if len(all) == 0 {
		warnings = append(warnings, fmt.Sprintf("Database %q does not exist yet, so nothing is captured; check its name and case, and url", scope.Database))
	}
	return warnings, nil
}

// givenUp names each setting that lets the destination differ from the source.
func givenUp(conf *config.Config) (warnings []string) {
	if !conf.ReplayNacks {
		warnings = append(warnings, "With auto_replay_nacks: false, a message that the output rejects is lost")
	}
	if conf.Gap.Reset && !conf.Gap.Repair {
		warnings = append(warnings, "With on_unresumable_position: reset, changes that leave the oplog unread are lost; set stream_snapshot: true or gap_repair to repair such a gap")
	}
	if conf.Ordering == config.OrderNone {
		warnings = append(warnings, "With ordering: none, an old version of a document can overwrite a newer one")
	}
	return warnings
}
