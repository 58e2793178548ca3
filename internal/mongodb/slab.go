package mongodb

import "go.mongodb.org/mongo-driver/v2/bson"

// Slab keeps the documents of one page, which the driver lends only until the
// cursor's next step. Its zero value is ready. It is not safe for concurrent use.
type Slab struct {
	free []byte
	// Bytes counts what has been kept.
	Bytes int
}

// Keep copies doc. Chunks grow with the page, since there may be a short one for
// each of many collections.
func (s *Slab) Keep(doc bson.Raw) bson.Raw {
	const largestChunk = 128 << 10
	if len(doc) > len(s.free) {
		s.free = make([]byte, max(len(doc), min(s.Bytes, largestChunk)))
	}
	kept := s.free[:len(doc):len(doc)]
	copy(kept, doc)
	s.free = s.free[len(doc):]
	s.Bytes += len(doc)
	return kept
}
