package changestream

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const (
	// checkEvery is how often a position that stands still is looked into.
	checkEvery = 5 * time.Second
	// longestIdle is more than the position of a healthy deployment stands still.
	// Every 10 s, a primary that has written nothing in the last 10 writes a no-op.
	longestIdle = 24 * time.Second
	reportEvery = 30 * time.Second
)

// cause is why a position stands still.
type cause string

const (
	idle           cause = "nothing is written"
	noPrimary      cause = "the member knows of no primary: the replica set has lost its majority, or the member is cut off from it"
	noMajority     cause = "the latest writes have not reached a majority of the replica set, and a change stream shows none before that: check rs.status() for members that are down or behind"
	notReplicating cause = "the member is not replicating the primary's writes: check rs.status(), and whether it is locked by fsyncLock"
	silentShard    cause = "a shard or the config servers report no progress, which holds back the changes of all: " +
		"unless one is scanning a long run of writes that are not captured, check that each has a primary that answers, a majority that replicates, and writePeriodicNoops on"
)

// standstill tracks one position for as long as polls do not move it. Its times
// count polling alone, so that a slow output is never taken for a stall.
type standstill struct {
	length, checkedAt, reportedAt, movedAt time.Duration
	// suspected is the last check's finding. It takes two alike to make a stall,
	// since any write is on its way for a moment.
	suspected cause
	stalled   bool
}

// observe takes a check's finding, and reports whether a report is due.
func (w *standstill) observe(found cause) bool {
	w.stalled = found != idle && (found == w.suspected || found == silentShard)
	w.suspected, w.checkedAt = found, w.length
	if !w.stalled || w.reportedAt > 0 && w.length-w.reportedAt < reportEvery {
		return false
	}
	w.reportedAt = w.length
	return true
}

// judge sets a page's AsOf and Stall after a poll that took so long. It reports
// whether another member may do better.
func (s *Stream) judge(ctx context.Context, p *page, moved bool, took time.Duration) (stuck bool) {
	w := &s.standstill
	w.length += took
	if moved {
		*w = standstill{}
	}
	s.clock.hear(p.clusterTime, p.readAt)
	// Through mongos a check asks nothing, so it need not wait.
	if w.length >= w.checkedAt+checkEvery || s.src.Mongos && w.length >= checkEvery {
		member, others := s.place.route.Trace.Last()
		if found := s.diagnose(ctx, member, others); w.observe(found) {
			p.Stall = fmt.Errorf("the change stream on %s stands still at %s, because %s", member, s.position.Time().Format(time.RFC3339), found)
			// A new cursor begins any long scan again, so each gets twice the time.
			stuck = s.mayMove(found) && w.length >= 2*w.movedAt
		}
		if stuck {
			w.movedAt = w.length
		}
	}
	p.AsOf = s.asOf(p)
	return stuck
}

func (s *Stream) asOf(p *page) time.Time {
	at := p.Position.Time()
	if p.Behind || s.standstill.stalled {
		return at
	}
	// The position of an idle replica set is its last write, however old.
	if !s.src.Mongos && !s.clock.latest.After(p.Position.Timestamp()) {
		at = p.readAt
	}
	// A later change would end the next poll at once.
	return at.Add(s.src.MaxWait)
}

func (s *Stream) mayMove(found cause) bool {
	if s.src.Mongos {
		return s.src.Connection.ReadPreference().Mode() != readpref.PrimaryMode
	}
	return found == noPrimary || found == notReplicating
}

// diagnose asks only what any user may. A server that does not answer makes the
// polls fail, which is reported separately.
func (s *Stream) diagnose(ctx context.Context, name string, others []string) cause {
	if s.src.Mongos {
		if max(s.standstill.length, s.clock.now().Sub(s.position.Time())) >= longestIdle {
			return silentShard
		}
		return idle
	}
	member, err := s.src.Member(ctx, name)
	if err != nil {
		return idle
	}
	primary := member
	if !member.IsPrimary && slices.Contains(others, member.Primary) {
		if primary, err = s.src.Member(ctx, member.Primary); err != nil {
			primary = member
		}
	}
	return causeOf(s.position.Timestamp(), s.clock.latest, member, primary, s.standstill.length >= longestIdle-checkEvery)
}

// causeOf compares a position with the member that gave it and with the primary,
// which is the member again where it cannot be asked. The cluster time must then
// do. It can run ahead of the last write, so it counts only once a no-op is overdue.
func causeOf(position, clusterTime bson.Timestamp, member, primary mongodb.Member, overdue bool) cause {
	switch {
	case member.Primary == "":
		return noPrimary
	case primary.Committed.After(position) && !member.Committed.After(position):
		return notReplicating
	case primary.Written.After(position) && !primary.Committed.After(position):
		return noMajority
	case !primary.IsPrimary && overdue && clusterTime.After(position):
		return notReplicating
	default:
		return idle
	}
}

// clusterClock is the latest cluster time that replies have told of. A member
// hears of it even while it does not replicate.
type clusterClock struct {
	latest  bson.Timestamp
	heardAt time.Time
}

func (c *clusterClock) hear(heard bson.Timestamp, at time.Time) {
	if heard.After(c.latest) {
		c.latest, c.heardAt = heard, at
	}
}

// now is the least that the servers' clocks show, whatever this machine's does.
// It is the zero time until one has been heard.
func (c *clusterClock) now() time.Time {
	if c.latest.IsZero() {
		return time.Time{}
	}
	return cdc.WallTime(c.latest).Add(time.Since(c.heardAt))
}
