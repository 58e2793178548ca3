package schema

import (
	"sync"
	"sync/atomic"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
)

// mostStored is the largest schema that is stored. In base64 it stays within the
// 256 KiB of one cache entry.
const mostStored = 160 << 10

// Set is the schemas of all collections. It is safe for concurrent use.
type Set struct {
	mu       sync.Mutex
	trackers map[cdc.Namespace]*Tracker
	// changed holds the namespaces since the last call of Changed.
	changed  sync.Map
	lineages atomic.Uint64
}

// NewSet returns a set in which every schema is unknown.
func NewSet() *Set { return &Set{trackers: map[cdc.Namespace]*Tracker{}} }

// Collection returns the schema of a collection: the same one each time, until it is forgotten.
func (s *Set) Collection(ns cdc.Namespace) *Tracker {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.trackers[ns]
	if t == nil {
		t = &Tracker{namespace: ns, set: s, root: &shape{required: true}, lineage: s.lineages.Add(1)}
		s.trackers[ns] = t
	}
	return t
}

// Forget drops the schema of a collection.
func (s *Set) Forget(ns cdc.Namespace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.trackers, ns)
	s.changed.Store(ns, true)
}

// Exclude removes each collection's excluded paths from its schema. Declare
// does so too, but a collection that is idle may never get that call.
func (s *Set) Exclude(excluded func(cdc.Namespace) *exclude.Paths) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ns, t := range s.trackers {
		t.mu.Lock()
		t.declare(Declaration{ShardKey: t.declared.ShardKey, Excluded: excluded(ns).Keeping(t.declared.ShardKey)})
		t.mu.Unlock()
	}
}

// Changed returns, for Restore, the schemas that have changed since the last
// call. One that is forgotten, unknown or too large to store is nil.
func (s *Set) Changed() map[cdc.Namespace][]byte {
	all := map[cdc.Namespace][]byte{}
	for key := range s.changed.Range {
		// Deleted first, so that a change made meanwhile is seen by the next call.
		s.changed.Delete(key)
		ns := key.(cdc.Namespace)
		s.mu.Lock()
		t := s.trackers[ns]
		s.mu.Unlock()
		all[ns] = nil
		if t == nil {
			continue
		}
		if stored := t.stored(); len(stored) <= mostStored {
			all[ns] = stored
		}
	}
	return all
}
