package changestream

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
	"github.com/mongocdc/mongocdc/internal/slicing"
)

// closeGrace lets a poll return that is no longer wanted. One that is cancelled
// costs its connection.
const closeGrace = time.Second

var errUnchecked = errors.New("the slice may lack changes")

// slice is the goroutine of one slice's cursor. It has none of the stream's ways to
// recover: at any doubt it fails, and in time the stream's own cursor meets the cause.
type slice struct {
	src   *mongodb.Source
	route connection.Route
	trim  []bson.D
	// shards are those that the stream knows of.
	shards []string

	polls  chan slicing.Poll
	ended  chan struct{}
	cancel context.CancelFunc
	// The goroutine uses cursor from a poll to its reply, and closes it once the slice
	// has ended. If kept is set by then, the stream has taken it, with its slot.
	cursor *cursor
	kept   bool
}

type sliceReply struct {
	cursor slicing.Cursor
	page   page
	err    error
}

// start begins a slice on the stream's member. Without a cursor it opens one at its first poll.
// The member is only preferred, or the driver's resume would wait for one that has died.
func (z *slicer) start(ctx context.Context, open *cursor, replies chan<- sliceReply) *slice {
	s := z.stream
	member, _ := s.place.route.Trace.Last()
	c := &slice{
		src: s.src, route: connection.Route{Prefer: member, Trace: new(connection.Trace)}, trim: s.trim, shards: s.history.Shards,
		polls: make(chan slicing.Poll, 1), ended: make(chan struct{}), cursor: open,
	}
	ctx, c.cancel = context.WithCancel(ctx)
	z.workers.Go(func() {
		if open == nil && z.slots.Acquire(ctx, 1) != nil {
			return
		}
		c.serve(ctx, replies)
		if c.cursor != nil {
			c.cursor.close(ctx)
		}
		if !c.kept {
			z.slots.Release(1)
		}
	})
	return c
}

func (c *slice) end() {
	close(c.ended)
	time.AfterFunc(closeGrace, c.cancel)
}

func (c *slice) serve(ctx context.Context, replies chan<- sliceReply) {
	ctx = connection.Awaiting(c.route.On(ctx), c.src.MaxWait)
	for {
		select {
		case poll := <-c.polls:
			p, err := c.poll(ctx, poll)
			select {
			case replies <- sliceReply{cursor: poll.Cursor, page: p, err: err}:
			case <-c.ended:
				return
			}
		case <-c.ended:
			return
		}
	}
}

func (c *slice) poll(ctx context.Context, poll slicing.Poll) (p page, err error) {
	asked, isNew := int32(poll.Events), c.cursor == nil //nolint:gosec // It is at most a Sizer's.
	if isNew {
		opts := options.ChangeStream().SetStartAtOperationTime(&poll.From).SetBatchSize(asked)
		if c.cursor, err = openCursor(ctx, c.src, c.route.Trace, opts, c.trim); err != nil {
			return page{}, err
		}
	}
	id := c.cursor.ID()
	p, err = c.cursor.poll(ctx, asked)
	if err == nil && isNew && c.src.Mongos && p.replied == 0 {
		// mongos reads nothing from its shards before the first poll.
		p, err = c.cursor.poll(ctx, asked)
	}
	if err != nil {
		return page{}, err
	}
	var removed string
	if isNew {
		_, removed, err = removedShard(ctx, c.src, c.shards, poll.From)
	}
	// A cursor that the driver has resumed may be in another history.
	member, _ := c.route.Trace.Last()
	if err == nil && (removed != "" || id == 0 || c.cursor.ID() != id || isNew && member != c.route.Prefer) {
		err = errUnchecked
	}
	return p, err
}
