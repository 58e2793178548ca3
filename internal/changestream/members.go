package changestream

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// shortestDetour is how long the stream stays on a member that only its oplog chose.
const shortestDetour = 30 * time.Second

// placement is where the stream's cursor is opened.
type placement struct {
	route connection.Route
	// detourSince is when the read preference was set aside, or zero while it holds.
	detourSince time.Time
}

func (p *placement) onDetour() bool { return !p.detourSince.IsZero() }

func (p *placement) endDetour() { p.route.Only, p.detourSince = "", time.Time{} }

// pollAnyMember polls, and reports a lost position only if no member has it. Each
// has an oplog of its own, and one that was newly synced has next to none.
func (s *Stream) pollAnyMember(ctx context.Context) (page, error) {
	p, err := s.pollOrRewind(ctx)
	if !mongodb.HasCode(err, codeHistoryLost) {
		return p, err
	}
	for _, member := range s.otherOplogs(ctx) {
		s.Close(ctx)
		s.place.route.Only, s.place.detourSince = member, time.Now()
		p, err = s.pollOrRewind(ctx)
		if err == nil && s.src.Mongos && len(p.events) == 0 {
			// mongos reads nothing from its shards before the first poll.
			p, err = s.pollOrRewind(ctx)
		}
		if !mongodb.HasCode(err, codeHistoryLost) {
			break
		}
	}
	return p, err
}

// otherOplogs returns the members whose oplogs go past the position.
func (s *Stream) otherOplogs(ctx context.Context) (members []string) {
	current, others := s.place.route.Trace.Last()
	if s.src.Mongos && !s.place.onDetour() && s.src.Connection.ReadPreference().Mode() != readpref.PrimaryMode {
		// It chooses the members itself, and on a detour takes the primaries.
		return []string{current}
	}
	for _, name := range others {
		m, err := s.src.Member(ctx, name)
		if err == nil && (m.IsPrimary || m.IsSecondary) && !m.Committed.Before(s.position.Timestamp()) {
			members = append(members, name)
		}
	}
	return members
}

// relocate closes the cursor if the next one belongs elsewhere, and otherwise
// sends lookups and copies to its member, which has all that the stream has given.
func (s *Stream) relocate(ctx context.Context, p *page, stuck bool) {
	member, _ := s.place.route.Trace.Last()
	switch {
	case stuck:
		s.Close(ctx)
		s.place.endDetour()
		s.place.route.Avoid = member
	case s.place.onDetour() && !p.Behind && time.Since(s.place.detourSince) > shortestDetour:
		s.Close(ctx)
		s.place.endDetour()
	default:
		s.src.Prefer(member)
	}
}
