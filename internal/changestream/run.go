package changestream

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

const (
	// pagesAhead keeps the server's stream busy through a lookup, and then makes up the next.
	pagesAhead = 4
	// lookupPages is the size of a lookup's documents, in pages.
	lookupPages = 3
)

// Pages yields pages until ctx ends or one of them carries an error. The server
// fills the next page while the last is looked up and the one before is encoded.
// A backlog is read ahead in slices, up to sliceBytes.
func (s *Stream) Pages(ctx context.Context, sliceBytes int) iter.Seq[cdc.Page] {
	return func(yield func(cdc.Page) bool) {
		var stages sync.WaitGroup
		defer stages.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		read, resolved := make(chan page, pagesAhead), make(chan page)
		stages.Go(func() {
			defer close(read)
			s.readInto(ctx, read, newSlicer(s, sliceBytes, &stages))
		})
		stages.Go(func() {
			defer close(resolved)
			r := newResolver(s.src, s.pageBytes, func(p page) bool { return sendWhenTaken(ctx, resolved, p) })
			for first := range read {
				for _, p := range joinWaiting(first, read, r.wantsMore) {
					if !r.resolve(ctx, p) {
						return
					}
				}
			}
		})
		for p := range resolved {
			if !yield(p.Page) {
				return
			}
		}
	}
}

func (s *Stream) readInto(ctx context.Context, to chan<- page, z *slicer) {
	p := s.first
	for s.first = (page{}); ; p = s.read(ctx) {
		// The next stage changes the events, so they are looked at first.
		reader := z.after(&p)
		if !send(ctx, to, p) || reader != nil && z.run(ctx, reader, to) != nil {
			return
		}
	}
}

// joinWaiting adds to a page those that already wait behind it, while it wants
// more. They then share one lookup, and its round trip. A page with an error stays apart.
func joinWaiting(first page, waiting <-chan page, wantsMore func(*page) bool) []page {
	p, parts := first, [][]change{first.events}
	var apart []page
	for len(parts) <= pagesAhead && p.Err == nil && apart == nil && len(waiting) > 0 && wantsMore(&p) {
		next := <-waiting
		if next.Err != nil {
			apart = []page{next}
			continue
		}
		next.bytes, next.Stall = p.bytes+next.bytes, cmp.Or(next.Stall, p.Stall)
		p, parts = next, append(parts, next.events)
	}
	if len(parts) > 1 {
		p.events = slices.Concat(parts...)
	}
	return append([]page{p}, apart...)
}

// send reports whether more pages should follow. It drops an idle page that
// nobody is ready for: the next has a later position, and polling on keeps a
// quiet stream ahead of the oplog's end while the output is busy.
func send(ctx context.Context, to chan<- page, p page) bool {
	if len(p.events) > 0 || p.Err != nil || p.Stall != nil {
		return sendWhenTaken(ctx, to, p)
	}
	select {
	case to <- p:
	default:
	}
	return ctx.Err() == nil
}

func sendWhenTaken(ctx context.Context, to chan<- page, p page) bool {
	select {
	case to <- p:
		return p.Err == nil
	case <-ctx.Done():
		return false
	}
}
