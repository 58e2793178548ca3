package input

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/internal/source"
)

// refuseGap says why the input must not carry on past a lost position, or
// returns nil if it may.
func refuseGap(conf *config.Config, state *checkpoint.State, store *checkpoint.Store, lost error) error {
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
		lost, span(state.Position.Time(), time.Now()), store, ways)
}

func span(from, to time.Time) string {
	return fmt.Sprintf("%s to %s (%v)", from.UTC().Format(time.RFC3339), to.UTC().Format(time.RFC3339), to.Sub(from).Round(time.Second))
}

// bridgeGap moves to a new position and schedules the repair. They are one step,
// so that no checkpoint has the position without the repair.
func (e *emitter) bridgeGap(to checkpoint.Position, existing []*source.Collection) error {
	from := e.state.Position
	next := e.state.Clone()
	next.Position = max(from, to)
	action, outcome := "reset", "are skipped, as on_unresumable_position: reset asks. A backfill can copy them"
	if e.conf.Gap.Repair {
		scheduleRepair(next, e.conf, from.Time(), existing)
		action, outcome = "repair", "are repaired by a copy"
		if !next.CheckKeys {
			outcome += ", except for deletes, which need gap_repair.known_keys"
		}
	}
	e.log.Warnf("The position has left the oplog. The changes of %s %s", span(from.Time(), to.Time()), outcome)
	e.metrics.gaps.Incr(1, action)
	return e.announce(render.Gap(from, to, action, next.CheckKeys), replaceWith(next))
}

// scheduleRepair has every collection copied anew. A copy that was under way
// starts again, since what it had passed may have changed in the gap.
func scheduleRepair(s *checkpoint.State, conf *config.Config, gapStart time.Time, existing []*source.Collection) {
	s.Repairs++
	s.CheckKeys = conf.Gap.KnownKeys != nil
	for _, coll := range existing {
		if _, known := s.Collections[coll.Name]; !known {
			s.Collections[coll.Name] = ""
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Collections)) {
		repair := checkpoint.Copy{CopyID: checkpoint.CopyID{Collection: name}, Reason: checkpoint.Gap, Since: gapStart.Unix()}
		if unfinished := s.Copy(repair.CopyID); unfinished != nil {
			repair.Since = unfinished.Since
		} else if s.Collections[name] == "" && find(existing, name) == nil {
			continue
		}
		s.Put(repair)
	}
}
