package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// start is what an engine began from.
type start struct {
	from         origin
	missingParts int
	fromBackup   bool
}

type origin uint8

const (
	fromNothing origin = iota
	fromBareToken
	fromCheckpoint
)

func startOf(stored *checkpoint.Checkpoint) *start {
	switch {
	case stored == nil:
		return &start{from: fromNothing}
	case stored.Version == 0:
		return &start{from: fromBareToken}
	default:
		return &start{from: fromCheckpoint, missingParts: stored.MissingParts, fromBackup: stored.FromBackup}
	}
}

// Admit refuses a checkpoint that is another pipeline's. Going on from it would
// skip the changes that came while the other one moved it.
func (o *Options) Admit(stored *checkpoint.Checkpoint) error {
	if stored == nil || stored.Version == 0 {
		return nil
	}
	followed, err := stored.Compile()
	if err != nil {
		return fmt.Errorf("the checkpoint at %s is corrupt: %w", o.Checkpoint, err)
	}
	all := stored.Namespaces()
	shares := func(a, b []string) bool {
		return slices.ContainsFunc(a, func(text string) bool { return slices.Contains(b, text) })
	}
	sameDatabase := o.Scope.HasDatabase(stored.Database) || followed.HasDatabase(o.Scope.Database) || shares(stored.DatabasePatterns, o.Scope.Databases.Texts) ||
		slices.ContainsFunc(all, func(ns cdc.Namespace) bool { return o.Scope.HasDatabase(ns.Database) })
	if !sameDatabase && (stored.Database != "" || len(all) > 0) {
		return fmt.Errorf("the checkpoint at %s belongs to database %q, which this input does not capture: give this input a checkpoint_key of its own",
			o.Checkpoint, cmp.Or(stored.Database, strings.Join(stored.DatabasePatterns, "|")))
	}
	samePattern := shares(stored.Patterns, o.Scope.Patterns.Texts)
	// A name that never existed may be a typo that has just been corrected.
	used := slices.IndexFunc(all, func(ns cdc.Namespace) bool { return stored.Collections[ns].Status != checkpoint.Awaited })
	if used < 0 || samePattern || stored.MissingParts > 0 || slices.ContainsFunc(all, o.Scope.Captures) {
		return nil
	}
	return fmt.Errorf("the checkpoint at %s belongs to a pipeline that captures %q, and none of this one's collections: give this input a checkpoint_key of its own. "+
		"To move that pipeline to other collections, start it once with both, or start over with mongocdc checkpoint reset", o.Checkpoint, all[used].Collection)
}

func (e *Engine) logStart(s *start, opened cdc.Position) {
	where, startAt := e.opts.Checkpoint, e.opts.StartAt
	if s.from == fromNothing {
		what := "earlier changes and the existing documents are not delivered"
		if e.opts.Snapshot {
			what = "the existing documents are copied"
		} else if !startAt.IsZero() {
			what = "start_at asks for that time"
		}
		e.logf(Info, "There is no checkpoint at %s, so this is a fresh start at %s: %s", where, stamp(opened.Time()), what)
		return
	}
	held := "checkpoint"
	if s.from == fromBareToken {
		held = "bare resume token"
	} else if s.fromBackup {
		held = "backup of the torn checkpoint"
	}
	e.logf(Info, "Resuming at %s from the %s at %s; unfinished jobs: %d", stamp(e.emitted.Position.Time()), held, where, len(e.emitted.AllJobs()))
	if !startAt.IsZero() {
		e.logf(Warn, "start_at is ignored, because there is a checkpoint. To start at %s, run mongocdc checkpoint rewind or reset", stamp(startAt))
	}
	if s.missingParts > 0 {
		e.command(CountError{CheckpointError})
		e.logf(Error, "The cache has lost %d parts of the checkpoint at %s. Their collections count as newly added, with new schemas. Use a cache that neither expires nor evicts entries", s.missingParts, where)
	}
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339) }
