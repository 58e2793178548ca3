package changestream

import (
	"cmp"
	"context"
	"slices"
)

const (
	// pagesAhead keeps the server's stream busy through an uneven lookup.
	pagesAhead = 4
	// With those, about twelve pages of events and of documents wait between the
	// server and the encoder. At this share of buffer_bytes each, they fill its half.
	pageShare = 24
)

// Run sends pages until ctx ends or one of them carries an error, and closes the
// stream. The server fills the next page while the last is looked up and encoded.
func (s *Stream) Run(ctx context.Context, out chan<- Page) {
	ctx, cancel := context.WithCancel(ctx)
	events := make(chan Page, pagesAhead)
	go func() {
		defer close(events)
		defer s.Close(ctx)
		page := s.first
		for s.first = (Page{}); send(ctx, events, page); {
			page = s.read(ctx)
		}
	}()
	r := newResolver(s.src, func(page Page) bool { return send(ctx, out, page) })
	for page := range events {
		for _, page := range joinWaiting(page, events) {
			if ctx.Err() == nil && !r.resolve(ctx, page) {
				cancel()
			}
		}
	}
	cancel()
}

// joinWaiting adds to a short page those that already wait behind it, so that
// under steady writes they share one lookup and do not queue for one each. A
// page with an error stays apart.
func joinWaiting(page Page, waiting <-chan Page) []Page {
	const short = 128 << 10
	for size := 0; page.Err == nil && len(waiting) > 0; {
		if size += page.slabs[len(page.slabs)-1].Bytes; size > short {
			break
		}
		next := <-waiting
		if next.Err != nil {
			return []Page{page, next}
		}
		next.Changes, next.slabs = slices.Concat(page.Changes, next.Changes), slices.Concat(page.slabs, next.slabs)
		next.Stall = cmp.Or(next.Stall, page.Stall)
		page = next
	}
	return []Page{page}
}

// send reports whether more pages should follow. It drops an idle page that
// nobody is ready for: the next has a later position, and polling on keeps a
// quiet stream ahead of the oplog's end while the output is busy.
func send(ctx context.Context, to chan<- Page, page Page) bool {
	if len(page.Changes) == 0 && page.Err == nil && page.Stall == nil {
		select {
		case to <- page:
		default:
			page.Release()
		}
		return ctx.Err() == nil
	}
	select {
	case to <- page:
		return page.Err == nil
	case <-ctx.Done():
		return false
	}
}
