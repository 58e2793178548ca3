// Package checkpoint records what has been delivered: the state, the edits that
// change it, the ledger that releases them on acks, and the stored format. It
// does not decide what is read next.
package checkpoint

import (
	"maps"
	"slices"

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
	// Position only moves forward.
	Position cdc.Position `json:"_data"`
	// Database is empty in a state read from a bare resume token.
	Database string `json:"database"`
	// Patterns were in force at Position, so whatever they match is followed
	// from its creation and needs no copy.
	Patterns []string    `json:"patterns,omitempty"`
	Aliases  cdc.Aliases `json:"aliases,omitempty"`
	// Jobs holds the unfinished jobs that cover every collection.
	Jobs []Job `json:"jobs,omitempty"`
	// Backfills holds the ids of those that are finished.
	Backfills []string `json:"backfills,omitempty"`
	// Repairs counts those begun since Position last advanced in the stream.
	Repairs   int   `json:"repairs,omitempty"`
	LastEvent Event `json:"last_event,omitzero"`
}

// Event names a delivered change.
type Event struct {
	ID        string `json:"id"`
	Operation string `json:"operation"`
}

// Collection is what is known of one collection.
type Collection struct {
	Status Status `json:"status"`
	// UUID is set while the status is Confirmed.
	UUID cdc.UUID `json:"uuid,omitempty"`
	// Jobs are unfinished.
	Jobs []Job `json:"jobs,omitempty"`
}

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

// NewState returns the state of a fresh start.
func NewState() *State { return &State{Collections: map[cdc.Namespace]Collection{}} }

// Clone returns a state that no edit of s changes.
func (s *State) Clone() *State { return &State{Head: s.Head, Collections: maps.Clone(s.Collections)} }

// Namespaces lists the collections in order.
func (s *State) Namespaces() []cdc.Namespace {
	return slices.SortedFunc(maps.Keys(s.Collections), cdc.Namespace.Compare)
}
