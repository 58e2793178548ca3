package checkpoint

import (
	"fmt"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// JobKind says what a job does.
type JobKind string

// The kinds of job.
const (
	// Copy sends the documents of a collection.
	Copy JobKind = "copy"
	// SweepKeys sends a delete for each remembered key that the source lacks, of
	// the collections whose sweep is running.
	SweepKeys JobKind = "sweep"
	// CheckKeys sends a delete for each key of known_keys that the source lacks.
	CheckKeys JobKind = "check_keys"
)

// JobID identifies a job. A collection has at most one copy that is
// neither a backfill nor a request.
type JobID struct {
	// Namespace is zero for a job that covers every collection. The stored
	// format gives it by where it puts the job.
	Namespace cdc.Namespace `json:"-"`
	Kind      JobKind       `json:"kind"`
	Backfill  string        `json:"backfill,omitempty"`
	Request   int64         `json:"request,omitempty"`
}

// Label tells a job from others that began at the same time: it is the id of a
// backfill, or names a request or the sweep. The other jobs have none.
func (id JobID) Label() string {
	switch {
	case id.Kind == SweepKeys:
		return string(id.Kind)
	case id.Request != 0:
		return fmt.Sprint("request-", id.Request)
	default:
		return id.Backfill
	}
}

// Job is unfinished work that takes turns with the stream.
type Job struct {
	JobID
	Reason cdc.Reason `json:"reason"`
	// First marks the copies of a fresh start, which may precede the stream.
	First bool `json:"first,omitempty"`
	// Listed is the collection that had the name at the fresh start.
	Listed cdc.UUID `json:"listed,omitempty"`
	// Since is set if a repair may skip what has not changed since then: the
	// start of its gap, in Unix seconds.
	Since int64 `json:"since,omitempty"`
	// Filter is a digest of a backfill's filter, to notice that it was edited.
	Filter string `json:"filter,omitempty"`
	// Query is a request's filter.
	Query []byte `json:"query,omitempty"`
	// Plan is zero until the job has begun.
	Plan
}

// Plan is how a job that has begun goes on.
type Plan struct {
	// Started is a cluster time that everything read is as new as.
	Started cdc.Time    `json:"started,omitzero"`
	UUID    cdc.UUID    `json:"uuid,omitempty"`
	Ranges  []cdc.Range `json:"ranges,omitempty"`
	// A sweep has the pieces from Piece through LastPiece left.
	Piece     int64 `json:"piece,omitempty"`
	LastPiece int64 `json:"last_piece,omitempty"`
	// Done counts the documents passed, whether or not a filter kept them.
	Done      int64 `json:"done,omitempty"`
	Estimated int64 `json:"estimated,omitempty"`
}

// Planned reports whether the job has begun.
func (p *Plan) Planned() bool { return len(p.Ranges) > 0 }

// Finished reports whether the job has begun and every range is read.
func (p *Plan) Finished() bool {
	return p.Planned() && !slices.ContainsFunc(p.Ranges, func(r cdc.Range) bool { return !r.Finished })
}

// Filtered reports whether a copy passes over some documents.
func (j *Job) Filtered() bool { return j.Since != 0 || j.Filter != "" || j.Query != nil }

// Job returns the unfinished job with this id.
func (s *State) Job(id JobID) (job Job, found bool) {
	for _, job := range s.jobsOf(id.Namespace) {
		if job.JobID == id {
			return job, true
		}
	}
	return Job{}, false
}

// AllJobs lists the jobs by collection, and then those that cover them all.
func (s *State) AllJobs() []Job {
	var all []Job
	for _, ns := range s.Namespaces() {
		all = append(all, s.Collections[ns].Jobs...)
	}
	return append(all, s.Jobs...)
}

func (s *State) jobsOf(ns cdc.Namespace) []Job {
	if ns == (cdc.Namespace{}) {
		return s.Jobs
	}
	return s.Collections[ns].Jobs
}

// replaceJob puts none or one job in the place of the one with this id.
func (s *State) replaceJob(id JobID, with ...Job) {
	jobs := s.jobsOf(id.Namespace)
	if i := slices.IndexFunc(jobs, func(j Job) bool { return j.JobID == id }); i >= 0 {
		jobs = slices.Concat(jobs[:i], with, jobs[i+1:])
	} else {
		jobs = slices.Concat(jobs, with)
	}
	if id.Namespace == (cdc.Namespace{}) {
		s.Jobs = jobs
		return
	}
	c := s.Collections[id.Namespace]
	c.Jobs = jobs
	s.Collections[id.Namespace] = c
}
