package mongodb

import "cmp"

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
func (z *Sizer) Next() int {
	const usual = 1 << 10
	return max(1, min(z.most, z.target/cmp.Or(z.average, usual)))
}

// BatchSize is Next as the driver takes it.
func (z *Sizer) BatchSize() int32 { return int32(z.Next()) }
