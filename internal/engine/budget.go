package engine

// Budget divides buffer_bytes, and the cursors, among all that use them. Any one
// document passes alone, whatever its size.
type Budget struct {
	// Messages bounds what is encoded and not yet delivered.
	Messages int
	// Run is the size at which encoding pauses, so that a few changes that stand
	// for large documents are not all encoded at once.
	Run int
	// StreamPage is the size of one page of events. With their documents, about
	// twelve wait between the server and the encoder.
	StreamPage int
	// Slices bounds what is read of a backlog ahead of those.
	Slices int
	// CopyPages bounds the pages of all the cursors of a turn. Each is in memory
	// twice while it waits: as the driver's reply and as our copy.
	CopyPages int

	// Ranges is how many a collection is cut into, and Cursors how many ranges
	// of all collections are read at once.
	Ranges, Cursors int
}

// NewBudget gives half of bufferBytes to messages, and half to reading ahead.
func NewBudget(bufferBytes, parallelism, maxCursors int) Budget {
	const fewestCursors = 8
	mostCursors := min(maxCursors, 32)
	return Budget{
		Messages:   bufferBytes / 2,
		Run:        bufferBytes / 16,
		StreamPage: bufferBytes / 48,
		Slices:     bufferBytes / 4,
		CopyPages:  bufferBytes / 4,
		Ranges:     min(parallelism, mostCursors),
		Cursors:    min(max(parallelism, fewestCursors), mostCursors),
	}
}

// copies is how many copies share a turn.
func (b Budget) copies() int { return b.Cursors / b.Ranges }

// copyPage is the size of a page where so many ranges share a turn. A lone one
// gets half, as its last page is still being encoded.
func (b Budget) copyPage(ranges int) int { return b.CopyPages / min(max(ranges, 2), max(b.Cursors, 2)) }
