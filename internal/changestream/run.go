package changestream

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// pagesAhead keeps the server's stream busy through an uneven lookup. With those,
// about twelve pages of events and of documents wait between the server and the encoder.
const pagesAhead = 4

// Pages yields pages until ctx ends or one of them carries an error. The server
// fills the next page while the last is looked up and the one before is encoded.
func (s *Stream) Pages(ctx context.Context) iter.Seq[cdc.Page] {
	return func(yield func(cdc.Page) bool) {
		var stages sync.WaitGroup
		defer stages.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		read, resolved := make(chan page, pagesAhead), make(chan page)
		stages.Go(func() {
			defer close(read)
			p := s.first
			for s.first = (page{}); send(ctx, read, p); {
				p = s.read(ctx)
			}
		})
		stages.Go(func() {
			defer close(resolved)
			r := newResolver(s.src, s.pageBytes, func(p page) bool { return sendWhenTaken(ctx, resolved, p) })
			for first := range read {
				for _, p := range joinWaiting(first, read) {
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

// joinWaiting adds to a short page those that already wait behind it, so that
// under steady writes they share one lookup and do not queue for one each. A
// page with an error stays apart.
func joinWaiting(p page, waiting <-chan page) []page {
	const short = 128 << 10
	for p.Err == nil && p.bytes <= short && len(waiting) > 0 {
		next := <-waiting
		if next.Err != nil {
			return []page{p, next}
		}
		next.events, next.bytes, next.Stall = slices.Concat(p.events, next.events), p.bytes+next.bytes, cmp.Or(next.Stall, p.Stall)
		p = next
	}
	return []page{p}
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
