package checkpoint

import (
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Edit is a change of state, as plain data. The engine applies each one twice:
// to the state of what it has emitted and, once the messages before it are
// acked, to the state that is stored.
type Edit interface{ edit() }

type (
	// Advance moves the position forward in the stream, and never back.
	Advance struct {
		Position cdc.Position
		// Event is the change that is delivered with it, if any. One on a whole
		// collection has only its Time.
		Event Event
	}
	// Jump moves the position past changes that are not read. It goes back only
	// to the present of a deployment whose history is another.
	Jump struct {
		Position cdc.Position
		Repair   bool
		// OtherHistory says that changes before it may have been undone.
		OtherHistory bool
	}
	// SetScope records what is captured.
	SetScope struct{ Scope Scope }
	// SetShards records the deployment's shards.
	SetShards struct{ Shards []string }
	// SetKeys describes the remembered keys.
	SetKeys struct{ Keys Keys }
	// SetDoubts replaces the doubts.
	SetDoubts struct{ Doubts Doubts }
	// Accept clears the doubts and the count of repairs, as mongocdc checkpoint accept asks.
	Accept struct{}
	// SetForm records what decides the keys of a tracked collection.
	SetForm struct {
		Namespace cdc.Namespace
		Key       []string
		Filter    string
	}
	// SetSweep says whether a tracked collection is due to be swept.
	SetSweep struct {
		Namespace cdc.Namespace
		Sweep     Sweep
	}
	// SetAhead says whether a tracked collection is Ahead.
	SetAhead struct {
		Namespace cdc.Namespace
		Ahead     bool
	}
	// Refilter says that a filter has been edited.
	Refilter struct{}
	// Replan says that the copies have been fitted to a rewound position.
	Replan struct{}
	// SetAliases replaces the aliases.
	SetAliases struct{ Aliases cdc.Aliases }
	// Track adds a collection or sets its status.
	Track struct {
		Namespace cdc.Namespace
		Status    Status
		UUID      cdc.UUID
	}
	// Forget removes a collection with its jobs.
	Forget struct{ Namespace cdc.Namespace }
	// Schedule adds a job to a tracked collection, or replaces the one with its id.
	Schedule struct{ Job Job }
	// Progress shrinks one range of a job.
	Progress struct {
		Job   JobID
		Range int
		Rest  cdc.Range
		// Done is the job's new count.
		Done int64
	}
	// Finish removes a job that is complete.
	Finish struct {
		Job JobID
		// Last says that it was the last job of its backfill.
		Last bool
	}
	// Cancel removes a job that is no longer wanted.
	Cancel struct{ Job JobID }
)

func (Advance) edit()    {}
func (Jump) edit()       {}
func (SetScope) edit()   {}
func (SetAliases) edit() {}
func (Replan) edit()     {}
func (SetShards) edit()  {}
func (SetKeys) edit()    {}
func (SetDoubts) edit()  {}
func (Accept) edit()     {}
func (SetForm) edit()    {}
func (SetSweep) edit()   {}
func (SetAhead) edit()   {}
func (Refilter) edit()   {}
func (Track) edit()      {}
func (Forget) edit()     {}
func (Schedule) edit()   {}
func (Progress) edit()   {}
func (Finish) edit()     {}
func (Cancel) edit()     {}

// Apply makes an edit. It returns the collection whose entry it changed, or
// zero if it changed only Head.
func (s *State) Apply(edit Edit) (changed cdc.Namespace) {
	switch e := edit.(type) {
	case Advance:
		if e.Position > s.Position {
			s.Position, s.Repairs = e.Position, 0
		}
		if e.Event.ID != "" {
			s.LastEvent = e.Event
		} else if !e.Event.Time.IsZero() {
			s.LastEvent.Time = e.Event.Time
		}
	case Jump:
		s.Position, s.LastEvent.Time = e.Position, cdc.Time{}
		if e.Repair {
			s.Repairs++
		}
		if e.OtherHistory {
			s.RestoredAt = e.Position.Timestamp()
		}
	case SetScope:
		s.Scope = e.Scope
	case SetShards:
		s.Shards = e.Shards
	case SetKeys:
		s.Keys = e.Keys
	case SetDoubts:
		s.Doubts = e.Doubts
	case Accept:
		s.Doubts, s.Keys.Lossy, s.Repairs = Doubts{Accepted: s.Accepted || len(s.FormerUUIDs) > 0}, false, 0
	case SetForm:
		c := s.Collections[e.Namespace]
		if c.Key != nil && e.Key != nil && !slices.Equal(c.Key, e.Key) {
			c.RekeyedAt = cdc.Later(c.RekeyedAt, s.Position.Timestamp())
		}
		c.Key, c.Filter = e.Key, e.Filter
		s.Collections[e.Namespace] = c
		return e.Namespace
	case SetSweep:
		c := s.Collections[e.Namespace]
		c.Sweep = e.Sweep
		s.Collections[e.Namespace] = c
		return e.Namespace
	case SetAhead:
		c := s.Collections[e.Namespace]
		c.Ahead = e.Ahead
		s.Collections[e.Namespace] = c
		return e.Namespace
	case Refilter:
		s.FilteredAt = cdc.Later(s.FilteredAt, s.Position.Timestamp())
	case Replan:
		s.Rewound = false
	case SetAliases:
		s.Aliases = e.Aliases
	case Track:
		c := s.Collections[e.Namespace]
		c.Status, c.UUID = e.Status, e.UUID
		s.Collections[e.Namespace] = c
		return e.Namespace
	case Forget:
		delete(s.Collections, e.Namespace)
		return e.Namespace
	case Schedule:
		s.Requests = max(s.Requests, e.Job.Request)
		s.replaceJob(e.Job.JobID, e.Job)
		return e.Job.Namespace
	case Progress:
		job, _ := s.Job(e.Job)
		job.Ranges = slices.Clone(job.Ranges)
		job.Ranges[e.Range], job.Done = e.Rest, e.Done
		s.replaceJob(e.Job, job)
		return e.Job.Namespace
	case Finish:
		if e.Last {
			s.Backfills = append(slices.Clip(s.Backfills), e.Job.Backfill)
		}
		s.replaceJob(e.Job)
		return e.Job.Namespace
	case Cancel:
		s.replaceJob(e.Job)
		return e.Job.Namespace
	}
	return cdc.Namespace{}
}
