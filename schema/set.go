package schema

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/mongocdc/mongocdc/internal/exclude"
)

// Set is the schemas of all collections. It is safe for concurrent use.
type Set struct {
	changes atomic.Uint64

	mu       sync.Mutex
	trackers map[string]*Tracker

	// Compressing takes a while, and must not hold up Collection.
	encoding sync.Mutex
	last     encoding
}

// encoding is a result of Encode, with what it was made from.
type encoding struct {
	changes uint64
	limit   int
	stored  []byte
}

// NewSet returns a set in which every schema is unknown.
func NewSet() *Set {
	return &Set{trackers: map[string]*Tracker{}}
}

// Collection returns the schema of a collection: the same one each time, until Retain forgets it.
func (s *Set) Collection(name string) *Tracker {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.trackers[name]
	if t == nil {
		t = &Tracker{name: name, changes: &s.changes, root: &shape{required: true}}
		s.trackers[name] = t
	}
	return t
}

// Retain forgets the collections that keep refuses.
func (s *Set) Retain(keep func(collection string) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name := range s.trackers {
		if !keep(name) {
			delete(s.trackers, name)
			s.changes.Add(1)
		}
	}
}

// Exclude removes each collection's excluded paths from its schema. Declare
// does so too, but a collection that is idle may never get that call.
func (s *Set) Exclude(excluded func(collection ...string) *exclude.Paths) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, t := range s.trackers {
		t.Declare(nil, excluded(name))
	}
}

// Encode returns the set in at most limit bytes, for Decode. Past the limit the
// largest schemas are left out. While nothing changes it returns the same
// bytes, which the caller must not alter.
func (s *Set) Encode(limit int) []byte {
	s.encoding.Lock()
	defer s.encoding.Unlock()
	// Read first, so that a change made during this call is seen by the next.
	changes := s.changes.Load()
	if changes == s.last.changes && limit == s.last.limit {
		return s.last.stored
	}

	s.mu.Lock()
	trackers := maps.Clone(s.trackers)
	s.mu.Unlock()
	var entries []entry
	for name, t := range trackers {
		if root := t.stored(); root != nil {
			entries = append(entries, entry{collection: name, root: root})
		}
	}
	s.last = encoding{changes: changes, limit: limit, stored: pack(entries, limit)}
	return s.last.stored
}
