// Package preflight checks a configuration against its checkpoint and its server
// before the first read. It changes nothing, so the input and the status command
// share it and give the same verdict.
package preflight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/schema"
	"github.com/mongocdc/mongocdc/snapshot"
)

// Load reads the checkpoint and its schemas. stored is nil on a fresh start.
func Load(ctx context.Context, opts *engine.Options, exclusions exclude.ByCollection, store *checkpoint.Store) (stored *checkpoint.Checkpoint, schemas *schema.Set, warnings []string, err error) {
	schemas = schema.NewSet()
	if stored, err = store.Load(ctx); err != nil {
		return nil, nil, nil, err
	}
	if stored == nil {
		if backup, err := store.Backup(ctx); err == nil {
			warnings = append(warnings, fmt.Sprintf("There is no checkpoint at %s, but its backup of %s is there. Unless the key was deleted on purpose, the cache has lost it, "+
				"and a fresh start skips the changes since then", store, backup.Position.Time().Format(time.RFC3339)))
		}
		return nil, schemas, warnings, nil
	}
	if err := opts.Admit(stored); err != nil {
		return nil, nil, nil, err
	}
	if err := cmp.Or(schemas.Restore(stored.Schemas), schemas.RestorePacked(stored.Database, stored.PackedSchemas)); err != nil {
		return nil, nil, nil, fmt.Errorf("the checkpoint at %s is corrupt: %w; restore it, or run mongocdc checkpoint reset --schemas", store, err)
	}
	schemas.Exclude(func(ns cdc.Namespace) *exclude.Paths {
		return exclusions.Of(stored.Aliases.Names(ns, stored.Collections[ns].UUID)...)
	})
	return stored, schemas, nil, nil
}

// Review warns of and refuses what only the server can show. backfills are the unfinished ones.
func Review(ctx context.Context, opts *engine.Options, src *mongodb.Source, collections []*cdc.Collection, backfills []engine.Backfill) ([]string, error) {
	warnings, err := src.Review(ctx, collections)
	warnings = append(warnings, givenUp(opts)...)
	if err == nil {
		err = checkFilters(ctx, src, collections)
	}
	for _, b := range backfills {
		if err != nil || b.Filter == nil {
			continue
		}
		if err = snapshot.CheckFilter(ctx, src, b.Namespace, snapshot.Matching(b.Filter)); err != nil {
			err = fmt.Errorf("field backfills: cannot run the filter of %q: %w", b.ID, err)
		}
	}
	return warnings, err
}

// checkFilters has the server try each filter, on a collection that exists if
// there is one: mongos may answer for another without reading the query.
func checkFilters(ctx context.Context, src *mongodb.Source, collections []*cdc.Collection) error {
	on := cdc.Namespace{Database: src.Database.Name(), Collection: "absent"}
	if len(collections) > 0 {
		on = collections[0].Namespace
	}
	for _, name := range slices.Sorted(maps.Keys(src.Filters)) {
		if filter := src.Filters[name]; filter != nil {
			if err := snapshot.CheckFilter(ctx, src, on, snapshot.Matching(filter.Query)); err != nil {
				return fmt.Errorf("field filters: cannot run the filter of %q: %w", name, err)
			}
		}
	}
	return nil
}

// givenUp names each setting that lets the destination differ from the source.
func givenUp(opts *engine.Options) (warnings []string) {
	if !opts.ReplayNacks {
		warnings = append(warnings, "With auto_replay_nacks: false, a message that the output rejects is lost")
	}
	if opts.OnGap == engine.Reset {
		warnings = append(warnings, "With on_unresumable_position: reset, changes that leave the oplog unread are lost; set stream_snapshot: true or gap_repair to repair such a gap")
	}
	if opts.StopWhen == engine.Copied && !opts.Snapshot && len(opts.Backfills) == 0 {
		warnings = append(warnings, "With stop_when: copied, and neither stream_snapshot: true nor backfills, the input ends with nothing copied")
	}
	if opts.Ordering == engine.OrderNone {
		warnings = append(warnings, "With ordering: none, an old version of a document can overwrite a newer one")
	}
	return warnings
}
