package changestream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// Stream is an open change stream. It is not safe for concurrent use.
type Stream struct {
	src        *mongodb.Source
	cursor     *cursor
	place      placement
	standstill standstill
	began      cdc.Position
	pageBytes  int
	clock      clusterClock
	// position lies after the last whole event that was read.
	position cdc.Position
	// byTime is set while the cursor was opened at position's cluster time.
	byTime bool
	sizer  mongodb.Sizer
	// timeout replaces the URL's timeoutMS once a poll has outlasted that.
	timeout time.Duration
	// resumes counts the polls in a row in which the driver replaced the cursor.
	resumes int
	// trim holds trimStage once an event has been too large without it.
	trim []bson.D
	// first is what Open has read.
	first page

	// history is that of position. checkedCursor is the id of the last cursor that was
	// checked against it, and searchDue says that its last change is still to be found.
	history       History
	checkedCursor int64
	searchDue     bool
}

// Open opens the stream after a position or, with cdc.NoPosition, at a time, which
// is now if zero. It returns a *cdc.LostError if after has left the oplog, or if
// the deployment lacks its history.
func Open(ctx context.Context, src *mongodb.Source, after cdc.Position, history History, at time.Time, pageBytes int) (s *Stream, err error) {
	s = &Stream{src: src, history: history, pageBytes: pageBytes, sizer: mongodb.NewSizer(pageBytes, src.BatchSize)}
	isPresent := after == cdc.NoPosition && at.IsZero()
	if after == cdc.NoPosition {
		s.history = History{}
		after, err = positionAt(ctx, src, at)
	}
	if err == nil && !isPresent {
		err = checkSpanned(ctx, src, after)
	}
	if err == nil {
		err = s.openAfter(ctx, after)
	}
	if !at.IsZero() && errors.As(err, new(*cdc.LostError)) {
		return nil, fmt.Errorf("field start_at: %s is before the start of the oplog; choose a later time, or use stream_snapshot in its place", at.Format(time.RFC3339))
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Began returns the position that the stream was opened after.
func (s *Stream) Began() cdc.Position { return s.began }

func (s *Stream) openAfter(ctx context.Context, after cdc.Position) error {
	s.began, s.position = after, after
	s.place.route.Trace = new(connection.Trace)
	s.first = s.read(ctx)
	if s.first.Err == nil && s.src.Mongos && len(s.first.events) == 0 {
		// mongos reads nothing from its shards before the first poll.
		s.first = s.read(ctx)
	}
	if s.first.Err != nil {
		s.Close(ctx)
	}
	return s.first.Err
}

// Close releases the server's cursor.
func (s *Stream) Close(ctx context.Context) {
	if s.cursor != nil {
		s.cursor.close(ctx)
		s.cursor = nil
	}
}

// read returns the server's next reply as a page.
func (s *Stream) read(ctx context.Context) page {
	began, before := time.Now(), s.position
	p, err := s.pollAnyMember(ctx)
	if err != nil {
		return failed(describe(s.src, s.position, err))
	}
	took := time.Since(began)
	if err := s.checkHistory(ctx, before, &p); err != nil {
		return failed(err)
	}
	stuck := s.judge(ctx, &p, s.position > before || p.Behind, took)
	s.relocate(ctx, &p, stuck)
	if s.cursor != nil && s.cursor.ID() == 0 {
		// A dropped database ends the cursor; the next poll starts after that.
		s.Close(ctx)
	}
	return p
}

// pollOrRewind polls, from the position's cluster time if the server cannot use
// its token. That repeats a few changes and loses none.
func (s *Stream) pollOrRewind(ctx context.Context) (page, error) {
	p, err := s.pollOrTrim(ctx)
	if unusableToken(err) && !s.byTime {
		s.Close(ctx)
		s.byTime = true
		p, err = s.pollOrTrim(ctx)
	}
	return p, err
}

func (s *Stream) poll(ctx context.Context) (page, error) {
	ctx = connection.Awaiting(s.place.route.On(ctx), s.src.MaxWait)
	if err := s.ensureCursor(ctx); err != nil {
		return page{}, err
	}
	cursorID := s.cursor.ID()
	p, err := s.cursor.poll(ctx, s.sizer.BatchSize())
	if err == nil {
		err = s.countResume(cursorID)
	}
	if err != nil {
		return page{}, err
	}
	s.sizer.Observe(p.replied, p.bytes)
	if p.Position > s.position {
		s.position, s.byTime = p.Position, false
	}
	p.Position = s.position
	return p, nil
}

func (s *Stream) ensureCursor(ctx context.Context) (err error) {
	if s.cursor != nil {
		return nil
	}
	opts := options.ChangeStream().SetBatchSize(s.sizer.BatchSize())
	if s.byTime {
		at := s.position.Timestamp()
		opts.SetStartAtOperationTime(&at)
	} else {
		opts.SetStartAfter(s.position.Token())
	}
	src := s.src
	if s.place.onDetour() {
		src = src.OnAnyMember()
	}
	s.cursor, err = openCursor(ctx, src, s.place.route.Trace, opts, s.trim)
	return err
}
