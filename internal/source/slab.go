package source

import (
	"bytes"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	chunkBytes = 128 << 10
	mostArena  = 32 << 20
)

// arena is the memory for reading ahead, kept for reuse. A page is garbage as
// soon as it is encoded, and with little else on the heap the collector would
// run every few pages. Chunks that are never used take no resident memory.
type arena struct {
	mu   sync.Mutex
	free [][]byte
}

func newArena(size int) *arena {
	// One allocation would become resident as a whole whenever it began on used
	// memory, because the runtime then clears all of it. The first chunks are the
	// likeliest to be resident already, so they are the first to be taken.
	free := make([][]byte, min(size, mostArena)/chunkBytes)
	for i := range slices.Backward(free) {
		free[i] = make([]byte, chunkBytes)
	}
	return &arena{free: free}
}

// take returns a chunk, or nil if all are in use.
func (a *arena) take() (chunk []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if last := len(a.free) - 1; last >= 0 {
		chunk, a.free = a.free[last], a.free[:last]
	}
	return chunk
}

// Slab keeps the documents of one page, which the driver lends only until the
// cursor's next step. It is not safe for concurrent use.
type Slab struct {
	arena *arena
	taken [][]byte
	free  []byte
	// Bytes counts what has been kept.
	Bytes int
}

// NewSlab returns an empty slab. One that is never released costs this
// connection some speed, and nothing else.
func (s *Source) NewSlab() *Slab { return &Slab{arena: s.arena} }

// Keep copies doc. The copy is valid until Release.
func (s *Slab) Keep(doc bson.Raw) bson.Raw {
	// A chunk would be mostly waste for a large document, and for the few of a
	// short page, of which there may be one for each of many collections.
	const small = chunkBytes / 8
	if s.Bytes += len(doc); len(doc) > len(s.free) && len(doc) <= small && s.Bytes > small {
		if s.free = s.arena.take(); s.free != nil {
			s.taken = append(s.taken, s.free)
		}
	}
	if len(doc) > len(s.free) {
		return bytes.Clone(doc)
	}
	kept := s.free[:len(doc):len(doc)]
	copy(kept, doc)
	s.free = s.free[len(doc):]
	return kept
}

// Release gives the memory back. The slab may be nil.
func (s *Slab) Release() {
	if s == nil {
		return
	}
	s.arena.mu.Lock()
	defer s.arena.mu.Unlock()
	s.arena.free = append(s.arena.free, s.taken...)
	s.taken, s.free = nil, nil
}
