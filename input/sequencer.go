package input

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/source"
	"github.com/mongocdc/mongocdc/snapshot"
)

const (
	// interleavedTurn is how long a copy reads before waiting changes go out.
	interleavedTurn = time.Second
	// soleTurn is its length while no change may go out. It keeps cursors young.
	soleTurn = 5 * time.Second
	// The graces are how long the stream's turn waits for a page that is not known
	// to be coming. Pages with changes were read early in the copy's turn and have
	// kept the reader waiting, so what came since needs a poll and a lookup first.
	quietGrace = 10 * time.Millisecond
	busyGrace  = 150 * time.Millisecond
)

// sequencer decides the order of everything that one connection emits.
//
// Copies and the stream take turns. In a copy's turn no change is emitted, and
// all its reads begin in that turn, no earlier than the last emitted position.
// So no read is older than a change already sent, and every change that a read
// misses follows it. Nothing read in one turn is emitted in a later one.
type sequencer struct {
	*emitter
	src    *source.Source
	stream *changestream.Stream
	pages  chan changestream.Page
	// workers is every goroutine that the run has started.
	workers sync.WaitGroup

	// behind says that the last page left changes waiting.
	behind bool
	// busy says that this stream's turn has had changes.
	busy bool
	// progressed says that the run got anywhere, so its end is no lasting fault.
	progressed bool
	// unrecorded holds descriptions whose UUIDs go into the state once the stream
	// has passed them, and so has reported any rename before them.
	unrecorded map[string]*source.Collection
	// renamed holds the names that were renamed onto since the last survey began.
	renamed  map[string]bool
	meters   map[checkpoint.CopyID]*meter
	setbacks map[checkpoint.CopyID]*setback
	keys     keyCheck
}

func newSequencer(e *emitter, src *source.Source, o *opened) *sequencer {
	s := &sequencer{
		emitter: e, src: src, stream: o.stream,
		pages:      make(chan changestream.Page, 1),
		unrecorded: map[string]*source.Collection{},
		renamed:    map[string]bool{},
		meters:     map[checkpoint.CopyID]*meter{},
		setbacks:   map[checkpoint.CopyID]*setback{},
		keys:       keyCheck{retry: newBackOff(time.Second, time.Minute)},
	}
	for _, coll := range o.collections {
		s.noteUUID(coll)
	}
	return s
}

// run emits until ctx ends or something fails.
func (s *sequencer) run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		cancel()
		s.workers.Wait()
		s.keys.close()
	}()
	s.workers.Go(func() { s.stream.Run(ctx, s.pages) })

	side := max(1, snapshot.Cursors(s.conf)/s.conf.Snapshot.Parallelism)
	for err == nil {
		switch due, first := s.dueCopies(side); {
		case len(due) > 0:
			err = s.copyTurn(ctx, due)
			if err == nil && !s.copyGoesFirst() {
				err = s.streamTurn(ctx)
			}
		case len(s.state.Copies) > 0:
			_, err = s.followUntil(ctx, first)
		case s.state.CheckKeys:
			err = s.keysTurn(ctx)
		default:
			_, err = s.follow(ctx, nil)
		}
	}
	return err
}

// copyGoesFirst reports whether changes must still wait for the first copy.
func (s *sequencer) copyGoesFirst() bool {
	return s.conf.Snapshot.Order == config.BeforeStream && slices.ContainsFunc(s.state.Copies, func(c checkpoint.Copy) bool { return c.First })
}

// streamTurn emits changes up to the cluster time at which it began, or until
// none are waiting.
func (s *sequencer) streamTurn(ctx context.Context) error {
	s.busy = false
	began, err := s.src.Now(ctx)
	// The changes of a transaction share a time, so the turn cannot end on that alone.
	unreached := func() bool {
		at := s.state.Position.Timestamp()
		return at.Before(began) || at.Equal(began) && (s.behind || !s.busy)
	}
	for more := true; more && err == nil && unreached(); {
		switch {
		case s.behind:
			_, err = s.follow(ctx, nil)
		case s.busy:
			more, err = s.followUntil(ctx, time.Now().Add(busyGrace))
		default:
			more, err = s.followUntil(ctx, time.Now().Add(quietGrace))
		}
	}
	return err
}

// follow emits the stream's next page, unless interrupt comes first.
func (s *sequencer) follow(ctx context.Context, interrupt <-chan struct{}) (emitted bool, err error) {
	select {
	case page := <-s.pages:
		return true, s.emitPage(ctx, page)
	case <-interrupt:
		return false, ctx.Err()
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

func (s *sequencer) followUntil(ctx context.Context, deadline time.Time) (emitted bool, err error) {
	timer, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	return s.follow(ctx, timer.Done())
}

// readAfter returns the time that this turn's reads must be at least as new as.
// A position can lie a tick past the cluster's time, which no read may name.
func (s *sequencer) readAfter(ctx context.Context) (bson.Timestamp, error) {
	now, err := s.src.Now(ctx)
	if position := s.state.Position.Timestamp(); position.Before(now) {
		return position, err
	}
	return now, err
}
