package source

import "go.mongodb.org/mongo-driver/v2/bson"

// Sizer picks the batch size at which a page stays near a target in bytes. A
// server limits its replies only by count and at 16 MB, so the size of the
// documents last seen has to stand in for that of the next.
type Sizer struct {
	target, most int
	average      int // zero while unknown
}

// NewSizer returns a sizer for pages of target bytes and at most most documents.
func NewSizer(target, most int) Sizer { return Sizer{target: target, most: most} }

// Observe records the size of a page.
func (z *Sizer) Observe(documents, bytes int) {
	if documents > 0 {
		// It shrinks pages at once and lets them grow back in steps, since
		// large documents seldom come alone.
		z.average = max(bytes/documents, z.average/2)
	}
}

// Next returns how many documents to ask for.
func (z *Sizer) Next() int { return max(1, min(z.most, z.target/max(1, z.average))) }

// BatchSize is Next as the driver takes it.
func (z *Sizer) BatchSize() int32 { return int32(z.Next()) }

// Slab keeps the documents of one page in few allocations. The driver lends a
// document only until the cursor's next step.
type Slab struct {
	free []byte
	// Bytes counts what has been kept.
	Bytes int
}

// Keep copies doc. left is how many more documents are expected.
func (s *Slab) Keep(doc bson.Raw, left int) bson.Raw {
	const mostSpare = 1 << 20
	if len(doc) > len(s.free) {
		s.free = make([]byte, len(doc)+min(len(doc)*left, mostSpare))
	}
	kept := s.free[:len(doc):len(doc)]
	copy(kept, doc)
	s.free = s.free[len(doc):]
	s.Bytes += len(doc)
	return kept
}
