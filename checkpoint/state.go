// Package checkpoint records what has been delivered: the state itself, the
// ledger that advances it on acks, its stored format, and the cache writer. It
// does not decide what is read next.
package checkpoint

import (
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// State is everything that a restart needs. The JSON names are the stored format.
type State struct {
	// Position only moves forward.
	Position Position `json:"_data"`
	// Database is empty in a state read from a bare resume token.
	Database string `json:"database"`
	// Collections has an entry for each collection that is followed. Its value
	// is the collection's UUID, or "" while that is unknown or the first copy
	// is unfinished.
	Collections map[string]string `json:"collections,omitempty"`
	// Patterns were in force at Position, so whatever they match is followed
	// from its creation and needs no copy.
	Patterns []string `json:"patterns,omitempty"`
	// Copies are unfinished, in the order in which they are made.
	Copies []Copy `json:"copies,omitempty"`
	// Backfills holds the ids of those that are finished.
	Backfills []string `json:"backfills,omitempty"`
	// CheckKeys is set from a gap until the destination's keys are checked.
	CheckKeys bool `json:"check_keys,omitempty"`
	// Repairs counts those begun since Position last advanced in the stream.
	Repairs   int   `json:"repairs,omitempty"`
	LastEvent Event `json:"last_event,omitzero"`
}

// MostRepairs is how many repairs in a row are made before the input gives up.
const MostRepairs = 3

// Event names a delivered change.
type Event struct {
	ID        string `json:"id"`
	Operation string `json:"operation"`
}

// Reason says why a copy is made.
type Reason string

// The values of the snapshot_reason metadata.
const (
	Initial  Reason = "initial"
	Gap      Reason = "gap"
	Backfill Reason = "backfill"
)

// CopyID identifies a copy. A collection has at most one without a backfill id.
type CopyID struct {
	Collection string `json:"collection"`
	Backfill   string `json:"backfill,omitempty"`
}

// Copy is an unfinished copy of one collection.
type Copy struct {
	CopyID
	Reason Reason `json:"reason"`
	// First marks the copies of a fresh start, which may precede the stream.
	First bool `json:"first,omitempty"`
	// Since is the start of the gap, in Unix seconds, if the copy may skip
	// what has not changed since then. Otherwise it is zero.
	Since int64 `json:"since,omitempty"`
	// Filter is a digest of a backfill's filter, to notice that it was edited.
	Filter string `json:"filter,omitempty"`

	// The rest is zero until the copy is planned.

	// Started is a cluster time that every document read is as new as.
	Started bson.Timestamp `json:"started,omitzero"`
	UUID    string         `json:"uuid,omitempty"`
	Ranges  []Range        `json:"ranges,omitempty"`
	// Done counts the documents passed, whether or not a filter kept them.
	Done      int64 `json:"done,omitempty"`
	Estimated int64 `json:"estimated,omitempty"`
}

// Planned reports whether the copy has been cut into ranges.
func (c *Copy) Planned() bool { return len(c.Ranges) > 0 }

// Finished reports whether the copy is planned and every range is read.
func (c *Copy) Finished() bool {
	return c.Planned() && !slices.ContainsFunc(c.Ranges, func(r Range) bool { return !r.Finished })
}

// Range is what is left to read of a span of the _id index.
type Range struct {
	// From is inclusive unless Past is set, and To is exclusive. Nil is no bound.
	From     Bound `json:"from,omitempty"`
	Past     bool  `json:"past,omitempty"`
	To       Bound `json:"to,omitempty"`
	Finished bool  `json:"finished,omitempty"`
}

// Bound is the BSON document {_id: value}, which keeps the value's exact type.
// It is never changed in place.
type Bound []byte

// Step is a change of state.
type Step func(*State)

// Advance moves the position forward, and never back.
func (s *State) Advance(to Position) {
	if to > s.Position {
		s.Position, s.Repairs = to, 0
	}
}

// Copy returns the unfinished copy with this id, or nil.
func (s *State) Copy(id CopyID) *Copy {
	for i := range s.Copies {
		if s.Copies[i].CopyID == id {
			return &s.Copies[i]
		}
	}
	return nil
}

// Put replaces the copy with the same id, or else adds it as the last.
func (s *State) Put(c Copy) {
	c.Ranges = slices.Clone(c.Ranges)
	if old := s.Copy(c.CopyID); old != nil {
		*old = c
		return
	}
	s.Copies = append(s.Copies, c)
}

// Finish records that a copy is complete.
func (s *State) Finish(id CopyID) {
	if id.Backfill != "" {
		s.Backfills = append(s.Backfills, id.Backfill)
	} else if uuid := s.Copy(id).UUID; uuid != "" {
		s.Collections[id.Collection] = uuid
	}
	s.Copies = slices.DeleteFunc(s.Copies, func(c Copy) bool { return c.CopyID == id })
}

// Clone returns a state that shares nothing mutable with s.
func (s *State) Clone() *State {
	c := *s
	c.Collections = make(map[string]string, len(s.Collections))
	maps.Copy(c.Collections, s.Collections)
	c.Backfills = slices.Clone(s.Backfills)
	c.Copies = slices.Clone(s.Copies)
	for i := range c.Copies {
		c.Copies[i].Ranges = slices.Clone(c.Copies[i].Ranges)
	}
	return &c
}
