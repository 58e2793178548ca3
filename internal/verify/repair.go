package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/replica"
)

// mostRounds ends the repair of a document that never rests, which the pipeline rewrites anyway.
const mostRounds = 20

// repair writes what the source has. The pipeline may deliver a later change
// between that read and the write, which would then undo it, or bring back a
// deleted row. So each key is read again after its write, and written again if it
// has changed. If it has not, any later change reaches the destination after ours.
func (p *pass) repair(ctx context.Context, wrong map[string]difference) error {
	written := map[string]uint64{} // the hash of each body
	keys := slices.Collect(maps.Keys(wrong))
	for round := 0; len(keys) > 0 && round < mostRounds; round++ {
		var again []string
		_, err := p.lookUp(ctx, keys, func(coll *cdc.Collection, rows []replica.Row, at replica.Time) error {
			var changes []replica.Change
			for _, row := range rows {
				hash := xxhash.Sum64(row.Body)
				if last, was := written[row.Key]; was && last == hash {
					continue
				}
				written[row.Key], again = hash, append(again, row.Key)
				change := replica.Change{Row: row, Time: at}
				if seen := wrong[row.Key].stored.Time; seen > at {
					change.Over = seen // from another history
				}
				changes = append(changes, change)
			}
			if len(changes) == 0 {
				return nil
			}
			if slices.ContainsFunc(changes, func(c replica.Change) bool { return c.Body != nil }) {
				if err := p.checkExclusions(ctx, coll); err != nil {
					return err
				}
			}
			for i, err := range p.destination.Write(ctx, p.table, changes) {
				if err != nil {
					return fmt.Errorf("cannot repair %.200s: %w", changes[i].Key, err)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
		keys = again
	}
	p.report.Repaired += int64(len(wrong))
	return nil
}

// checkExclusions refuses documents, just read, that may hold a field which is
// excluded under a former name of their collection. Only the checkpoint knows
// those names, and only for a collection that the pipeline has followed to this one.
func (k *check) checkExclusions(ctx context.Context, coll *cdc.Collection) error {
	applied := k.initial.Aliases.Names(coll.Namespace, coll.UUID)
	others := slices.DeleteFunc(k.render.Exclusions.Names(), func(name string) bool { return slices.Contains(applied, name) })
	if len(others) == 0 {
		return nil
	}
	now, err := k.src.Refresh(ctx, coll.Namespace)
	if err != nil {
		return err
	}
	if now.UUID.Is(coll.UUID) && k.initial.Collections[coll.Namespace].UUID.Is(coll.UUID) {
		return nil
	}
	return fmt.Errorf("--repair could write excluded fields, since no checkpoint shows whether collection %q once had one of the names %q: "+
		"let the pipeline catch up, and run verify where it can read the checkpoint cache", coll.Namespace, others)
}

// isAnotherSource holds where the input holds back its deletes, or may once it has started.
func isAnotherSource(state *checkpoint.State, collections []*cdc.Collection) bool {
	known := map[cdc.UUID]bool{}
	for _, c := range state.Collections {
		if c.UUID != cdc.NoUUID {
			known[c.UUID] = true
		}
	}
	return len(state.FormerUUIDs) > 0 || len(known) > 0 && !slices.ContainsFunc(collections, func(c *cdc.Collection) bool { return known[c.UUID] })
}
