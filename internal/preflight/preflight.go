// Package preflight holds the checks that stand between a connection and the
// first read. They change nothing, so the input and the status command share
// them and give the same verdict.
package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/source"
	"github.com/mongocdc/mongocdc/snapshot"
)

// Review warns of and refuses what only the server can show about the configuration.
func Review(ctx context.Context, src *source.Source, collections []*source.Collection, state *checkpoint.State) (warnings []string, err error) {
	if warnings, err = unmatched(ctx, src, collections); err != nil {
		return warnings, err
	}
	warnings = append(warnings, givenUp(src.Conf)...)
	for _, coll := range collections {
		if err := src.CheckKnownKeys(coll); err != nil {
			return warnings, err
		}
		if coll.KeyHidden {
			warnings = append(warnings, fmt.Sprintf("This user may not learn the shard key of collection %q, so its document_key is _id alone; grant find on config.collections to include it", coll.Name))
		}
	}
	for _, b := range src.Conf.Snapshot.Backfills {
		if b.Filter == nil || slices.Contains(state.Backfills, b.ID) {
			continue
		}
		if err := snapshot.CheckFilter(ctx, src, b.Collection, snapshot.Matching(b.Filter)); err != nil {
			return warnings, fmt.Errorf("field backfills: cannot run the filter of %q: %w", b.ID, err)
		}
	}
	return warnings, nil
}

// OpenFresh opens the stream of a fresh start, at start_at or now.
func OpenFresh(ctx context.Context, src *source.Source) (stream *changestream.Stream, position checkpoint.Position, err error) {
	at := src.Conf.StartAt
	if position, err = changestream.PositionAt(ctx, src, at); err == nil {
		stream, err = changestream.Open(ctx, src, position)
	}
	if !at.IsZero() && errors.As(err, new(*changestream.LostError)) {
		return nil, "", fmt.Errorf("field start_at: %s is before the start of the oplog; choose a later time, or use stream_snapshot in its place", at.Format(time.RFC3339))
	}
	return stream, position, err
}

// RefuseGap says why the input must not carry on past a lost position, or
// returns nil if it may.
func RefuseGap(conf *config.Config, state *checkpoint.State, store *checkpoint.Store, lost error) error {
	var ways string
	switch {
	case conf.Gap.Repair && state.Repairs >= checkpoint.MostRepairs:
		ways = fmt.Sprintf("Repairs have stopped: %d in a row each lost the oplog again before the stream had moved. "+
			"Enlarge the oplog (replSetResizeOplog) or speed up the output; then remove the member \"repairs\" from the checkpoint, or delete its key to start over, and restart", state.Repairs)
	case !conf.Gap.Repair && !conf.Gap.Reset:
		ways = "To copy the collections again, set stream_snapshot: true or gap_repair. To skip the lost span, set on_unresumable_position: reset. " +
			"To start over, delete the key. Then restart"
	default:
		return nil
	}
	return fmt.Errorf("%w, so the changes of %s cannot be read. The checkpoint is kept at %s, and nothing is delivered. %s",
		lost, Span(state.Position.Time(), time.Now()), store, ways)
}

// Span describes the time that a gap covers.
func Span(from, to time.Time) string {
	return fmt.Sprintf("%s to %s (%v)", from.UTC().Format(time.RFC3339), to.UTC().Format(time.RFC3339), to.Sub(from).Round(time.Second))
}
