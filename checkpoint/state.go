// Package checkpoint records what has been delivered: the state, the edits that
// change it, the ledger that releases them on acks, and the stored format. It
// does not decide what is read next.
package checkpoint

import (
	"maps"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// State is everything that a restart needs. Apply replaces its slices and never
// changes one in place, so a copy of Head or of a Collection stays as it was.
// The JSON names are the stored format.
type State struct {
	Head
	// Collections has an entry for each collection that is followed.
	Collections map[cdc.Namespace]Collection
}

// Head is the part of a state that belongs to no one collection.
type Head struct {
	// Position moves back only by a rewind, a replay or a Jump to another history.
	Position cdc.Position `json:"_data"`
	Scope
	Aliases cdc.Aliases `json:"aliases,omitempty"`
	// Jobs holds the unfinished jobs that cover every collection.
	Jobs []Job `json:"jobs,omitempty"`
	// Backfills holds the ids of those that are finished.
	Backfills []string `json:"backfills,omitempty"`
	// Repairs counts those begun since Position last advanced in the stream.
	Repairs   int   `json:"repairs,omitempty"`
	LastEvent Event `json:"last_event,omitzero"`
	// Requests counts those that have been taken, and so numbers them.
	Requests int64 `json:"requests,omitempty"`
	// Shards lists those that the deployment had, if the user may see them.
	Shards []string `json:"shards,omitempty"`
	Keys   Keys     `json:"keys,omitzero"`
	// Rewound says that Position has gone back, perhaps to before a copy began.
	Rewound bool `json:"rewound,omitempty"`
	// RestoredAt is where the position last jumped into another history.
	RestoredAt cdc.Time `json:"restored_at,omitzero"`
	// FilteredAt is the position's time when a filter was last found edited.
	FilteredAt cdc.Time `json:"filtered_at,omitzero"`
	Doubts
}

// Scope is what was captured at Position. Whatever its patterns match is followed
// from its creation, and needs no copy. It is zero for a bare resume token.
type Scope struct {
	Database         string   `json:"database,omitempty"`
	DatabasePatterns []string `json:"database_patterns,omitempty"`
	// Names is kept only beside DatabasePatterns. Otherwise each has its entry.
	Names    []string `json:"names,omitempty"`
	Patterns []string `json:"patterns,omitempty"`
}

// Compile returns the scope as one that can be asked.
func (s Scope) Compile() (cdc.Scope, error) {
	databases, err := cdc.CompilePatterns(s.DatabasePatterns)
	if err != nil {
		return cdc.Scope{}, err
	}
	patterns, err := cdc.CompilePatterns(s.Patterns)
	return cdc.Scope{Database: s.Database, Databases: databases, Names: s.Names, Patterns: patterns}, err
}

// Doubts are where the destination may differ from the source until the user
// mends or accepts it.
type Doubts struct {
	// MissingDeletes is set if deletes were due that no remembered key could name:
	// the time of the first such loss.
	MissingDeletes time.Time `json:"missing_deletes,omitzero"`
	// FormerUUIDs is set while the deployment shares no collection with the one
	// that was captured before: some of that one's, or just an empty one if all had
	// been dropped. No delete is emitted meanwhile.
	FormerUUIDs []cdc.UUID `json:"former_uuids,omitempty"`
	// Accepted follows that, until the stream has passed the deletes that it may
	// have held back. Sent now, one would land on top of the changes after it.
	Accepted bool `json:"accepted,omitempty"`
}

// Event names a delivered change.
type Event struct {
	ID        string `json:"id"`
	Operation string `json:"operation"`
	// Time shows whether a deployment still has the change in its history. It is that
	// of a later change on a whole collection, if there was one.
	Time cdc.Time `json:"time,omitzero"`
}

// Collection is what is known of one collection.
type Collection struct {
	Status Status `json:"status"`
	// UUID is set while the status is Confirmed.
	UUID cdc.UUID `json:"uuid,omitempty"`
	// Key lists the fields of its document keys, and Filter is a digest of its
	// filter. When either changes, so do the keys that the destination should have.
	Key    []string `json:"key,omitempty"`
	Filter string   `json:"filter,omitempty"`
	Sweep  Sweep    `json:"sweep,omitzero"`
	// RekeyedAt is the position's time when Key was last found changed.
	RekeyedAt cdc.Time `json:"rekeyed_at,omitzero"`
	// Ahead says that the destination may have had messages from after Position, by
	// which the name stood for another collection or for none.
	Ahead bool `json:"ahead,omitempty"`
	// Jobs are unfinished.
	Jobs []Job `json:"jobs,omitempty"`
}

// Sweep says why a collection's remembered keys are due to be checked. It is
// zero if they are not.
type Sweep struct {
	Reason cdc.Reason `json:"reason"`
	// Running says that the stored sweep job covers them.
	Running bool `json:"running,omitempty"`
}

// Due reports whether the keys are due to be checked, or are being checked.
func (s Sweep) Due() bool { return s != Sweep{} }

// Status says what the destination holds under a collection's name.
type Status string

// The statuses.
const (
	// Awaited: no collection is known to have the name.
	Awaited Status = "awaited"
	// Unconfirmed: one has it, but its first copy is unfinished, or the stream
	// may yet report that it came by a rename.
	Unconfirmed Status = "unconfirmed"
	// Confirmed: the destination follows the collection with this UUID.
	Confirmed Status = "confirmed"
	// Vanished: the collection went in a gap, so its rows are due to be deleted.
	Vanished Status = "vanished"
)

// Present reports whether a collection has the name.
func (s Status) Present() bool { return s == Confirmed || s == Unconfirmed }

// NewState returns the state of a fresh start.
func NewState() *State { return &State{Collections: map[cdc.Namespace]Collection{}} }

// Clone returns a state that no edit of s changes.
func (s *State) Clone() *State { return &State{Head: s.Head, Collections: maps.Clone(s.Collections)} }

// Namespaces lists the collections in order.
func (s *State) Namespaces() []cdc.Namespace {
	return slices.SortedFunc(maps.Keys(s.Collections), cdc.Namespace.Compare)
}
