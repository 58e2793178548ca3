package changestream

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/slicing"
)

const (
	// mostSlices keeps the encoder busy: a cursor gives about a third of what that takes.
	mostSlices = 4
	// changeBytes is about the memory of a change beside its event.
	changeBytes = 512
)

// Len returns the number of events.
func (p *page) Len() int { return len(p.events) }

// At returns the position of an event.
func (p *page) At(i int) cdc.Position { return p.events[i].Position() }

func (p *page) reply() slicing.Reply[*page] {
	return slicing.Reply[*page]{Events: p, Bytes: p.bytes + changeBytes*len(p.events), Behind: p.Behind, Now: p.clusterTime}
}

// parts cuts a long reply into pages of about so many events. The later stages hold
// a number of pages, whatever their size.
func (p *page) parts(events int) (parts []slicing.Reply[*page]) {
	last := *p
	for len(last.events) > events+events/2 {
		part := page{events: slices.Clone(last.events[:events]), readAt: p.readAt, clusterTime: p.clusterTime}
		for i := range part.events {
			part.bytes += len(part.events[i].Event)
		}
		part.Position, part.Behind = part.At(events-1), true
		last.events, last.bytes = last.events[events:], last.bytes-part.bytes
		parts = append(parts, part.reply())
	}
	if len(parts) > 0 {
		last.events = slices.Clone(last.events)
	}
	return append(parts, last.reply())
}

// slicer carries out what a slicing.Reader decides, while the stream is behind.
type slicer struct {
	stream  *Stream
	limits  slicing.Limits
	workers *sync.WaitGroup
	// slots has one for each cursor that is open or closing. The stream's own holds one.
	slots *semaphore.Weighted
}

func newSlicer(s *Stream, bytes int, workers *sync.WaitGroup) *slicer {
	slots := semaphore.NewWeighted(int64(s.src.MaxCursors))
	slots.TryAcquire(1)
	return &slicer{stream: s, limits: slicing.Limits{Cursors: min(s.src.MaxCursors, mostSlices), Bytes: bytes}, workers: workers, slots: slots}
}

// after returns a Reader that goes on after the stream's last page, or nil if its
// own cursor will do or is in the middle of a recovery. A new cursor lacks the
// changes of a removed shard without a sign, so the shards must be known.
func (z *slicer) after(last *page) *slicing.Reader[*page] {
	s := z.stream
	recovering := s.cursor == nil || s.byTime || s.searchDue || s.timeout > 0 || s.place.onDetour()
	if !last.Behind || len(last.events) == 0 || recovering || s.src.Mongos && s.history.Shards == nil {
		return nil
	}
	if reader := slicing.New(z.limits, last.reply()); reader.Pays() {
		return reader
	}
	return nil
}

// run sends a Reader's pages, and leaves the stream just after the last. It fails
// only when ctx ends.
func (z *slicer) run(ctx context.Context, reader *slicing.Reader[*page], to chan<- page) error {
	s, replies := z.stream, make(chan sliceReply)
	open := map[slicing.Cursor]*slice{slicing.First: z.start(ctx, s.cursor, replies)}
	s.cursor = nil
	defer func() {
		for _, c := range open {
			c.end()
		}
	}()
	for ctx.Err() == nil {
		for _, id := range reader.Closed() {
			open[id].end()
			delete(open, id)
		}
		if reader.Done() {
			for _, left := range open {
				s.cursor, left.cursor, left.kept = left.cursor, nil, true
				s.checkedCursor = s.cursor.ID()
				return nil
			}
			return z.slots.Acquire(ctx, 1)
		}
		for _, poll := range reader.Polls(s.pollSize()) {
			if open[poll.Cursor] == nil {
				open[poll.Cursor] = z.start(ctx, nil, replies)
			}
			open[poll.Cursor].polls <- poll
		}
		z.await(ctx, reader, replies, to)
	}
	return ctx.Err()
}

// pollSize is the most events of a slice's reply. It grows with the round trip, so
// that a distant server is asked for a whole slice at once.
func (s *Stream) pollSize() int {
	const tripPerPage = 4 * time.Millisecond
	return min(s.sizer.Next()*(1+int(s.src.RoundTrip/tripPerPage)), s.src.BatchSize)
}

// await passes on one page or takes one reply, whichever is possible first.
func (z *slicer) await(ctx context.Context, reader *slicing.Reader[*page], replies <-chan sliceReply, to chan<- page) {
	s, p, lastChange := z.stream, page{}, z.stream.history.LastChange
	if next, skip, ok := reader.Next(); ok {
		p = *next
		p.events, p.Position = p.events[skip:], max(p.Position, s.position)
		p.AsOf = s.asOf(&p)
		if len(p.events) > 0 {
			lastChange = p.events[len(p.events)-1].Time
		}
	} else {
		to = nil
	}
	select {
	case to <- p:
		s.position, s.history.LastChange, s.standstill = p.Position, lastChange, standstill{}
		reader.Advance()
	case reply := <-replies:
		if reply.err != nil {
			reader.Failed(reply.cursor)
			return
		}
		s.clock.hear(reply.page.clusterTime, reply.page.readAt)
		s.sizer.Observe(reply.page.replied, reply.page.bytes)
		reader.Replied(reply.cursor, reply.page.parts(s.sizer.Next())...)
	case <-ctx.Done():
	}
}
