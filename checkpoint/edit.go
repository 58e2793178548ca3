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
		// Event is the change that is delivered with it, if any.
		Event Event
	}
	// Jump moves the position forward past changes that are not read.
	Jump struct {
		Position cdc.Position
		Repair   bool
	}
	// SetScope records what is captured.
	SetScope struct {
		Database string
		Patterns []string
	}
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
	Finish struct{ Job JobID }
	// Cancel removes a job that is no longer wanted.
	Cancel struct{ Job JobID }
)

func (Advance) edit()    {}
func (Jump) edit()       {}
func (SetScope) edit()   {}
func (SetAliases) edit() {}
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
		if e.Event != (Event{}) {
			s.LastEvent = e.Event
		}
	case Jump:
		s.Position = max(s.Position, e.Position)
		if e.Repair {
			s.Repairs++
		}
	case SetScope:
		s.Database, s.Patterns = e.Database, e.Patterns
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
		s.replaceJob(e.Job.JobID, e.Job)
		return e.Job.Namespace
	case Progress:
		job, _ := s.Job(e.Job)
		job.Ranges = slices.Clone(job.Ranges)
		job.Ranges[e.Range], job.Done = e.Rest, e.Done
		s.replaceJob(e.Job, job)
		return e.Job.Namespace
	case Finish:
		if e.Job.Backfill != "" {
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
