package input

import (
	"maps"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/preflight"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/internal/source"
)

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
	e.log.Warnf("The position has left the oplog. The changes of %s %s", preflight.Span(from.Time(), to.Time()), outcome)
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
