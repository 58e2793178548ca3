package changestream

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/connection"
	"github.com/mongocdc/mongocdc/internal/source"
)

// Stream is an open change stream. It is not safe for concurrent use.
type Stream struct {
	src    *source.Source
	cursor *mongo.ChangeStream
	// session is the cursor's. It has heard the cluster time of each reply.
	session    *mongo.Session
	place      placement
	standstill standstill
	clock      clusterClock
	// position lies after the last whole event that was read.
	position checkpoint.Position
	// byTime is set while the cursor was opened at position's cluster time.
	byTime    bool
	sizer     source.Sizer
	fragments assembler
	// timeout replaces the URL's timeoutMS once a poll has outlasted that.
	timeout time.Duration
	// resumes counts the polls in a row in which the driver replaced the cursor.
	resumes int
	// trim holds trimStage once an event has been too large without it.
	trim []bson.D
	// first is what Open has read.
	first Page
}

// Open opens the stream after a position. It returns a *LostError if that has
// left the oplog.
func Open(ctx context.Context, src *source.Source, after checkpoint.Position) (*Stream, error) {
	if err := checkNotAhead(ctx, src, after); err != nil {
		return nil, err
	}
	// The server accepts any earlier position while its oplog has never rolled,
	// as after a restore into a new replica set. A start_at has whole seconds.
	if after.Timestamp().T < src.InitiatedAt(ctx).T {
		return nil, &LostError{Position: after}
	}
	s := &Stream{src: src, position: after, sizer: source.NewSizer(src.Conf.BufferBytes/pageShare, src.Conf.ReadBatchSize)}
	s.place.route.Trace = new(connection.Trace)
	s.first = s.read(ctx)
	if s.first.Err == nil && src.Mongos && len(s.first.Changes) == 0 {
		// mongos reads nothing from its shards before the first poll.
		s.first = s.read(ctx)
	}
	if s.first.Err != nil {
		s.Close(ctx)
		return nil, s.first.Err
	}
	return s, nil
}

// Close releases the server's cursor.
func (s *Stream) Close(ctx context.Context) {
	if s.cursor != nil {
		source.Release(ctx, s.cursor.Close)
		s.cursor = nil
	}
	if s.session != nil {
		s.session.EndSession(ctx)
		s.session = nil
	}
}

// read returns the server's next reply as a page.
func (s *Stream) read(ctx context.Context) Page {
	began, before := time.Now(), s.position
	page, err := s.pollAnyMember(ctx)
	if err != nil {
		return Page{Err: describe(s.src, s.position, err)}
	}
	stuck := s.judge(ctx, &page, s.position > before || page.Behind, time.Since(began))
	s.relocate(ctx, &page, stuck)
	if s.cursor != nil && s.cursor.ID() == 0 {
		// A dropped database ends the cursor; the next poll starts after that.
		s.Close(ctx)
	}
	return page
}

// pollOrRewind polls, from the position's cluster time if the server cannot use
// its token. That repeats a few changes and loses none.
func (s *Stream) pollOrRewind(ctx context.Context) (Page, error) {
	page, err := s.pollOrTrim(ctx)
	if unusableToken(err) && !s.byTime {
		s.Close(ctx)
		s.byTime = true
		page, err = s.pollOrTrim(ctx)
	}
	return page, err
}

func (s *Stream) poll(ctx context.Context) (Page, error) {
	ctx = connection.Awaiting(s.place.route.On(ctx), s.src.Conf.ReadMaxWait)
	if err := s.ensureCursor(ctx); err != nil {
		return Page{}, err
	}
	cursorID := s.cursor.ID()

	asked, slab := s.sizer.Next(), s.src.NewSlab()
	s.cursor.SetBatchSize(s.sizer.BatchSize())
	var page Page
	var last Change
	events := 0
	for s.cursor.TryNext(ctx) {
		left := s.cursor.RemainingBatchLength()
		if events++; events == 1 {
			page.Changes = make([]Change, 0, left+1)
		}
		change := parse(slab.Keep(s.cursor.Current), &last)
		if change.split != nil || s.fragments.open() {
			event, err := s.fragments.add(change.Event, change.split)
			if err != nil {
				return Page{}, err
			}
			change = parse(event, &last)
		}
		if change.Event != nil {
			last, page.Changes = change, append(page.Changes, change)
		}
		if left == 0 {
			break
		}
	}
	if err := s.cursor.Err(); err != nil {
		return Page{}, err
	}
	if err := s.countResume(cursorID); err != nil {
		return Page{}, err
	}
	s.sizer.Observe(events, slab.Bytes)

	reached := positionOf(s.cursor)
	if s.fragments.open() {
		reached = last.Position()
	}
	if reached > s.position {
		s.position, s.byTime = reached, false
	}
	const halfReply = 8 << 20 // a reply this large may have been cut at 16 MB
	page.Position, page.ReadAt, page.slabs = s.position, time.Now(), []*source.Slab{slab}
	page.Behind = events >= asked || slab.Bytes >= halfReply || s.fragments.open() || s.src.Mongos && page.endsLongAgo()
	return page, nil
}

// endsLongAgo reports whether the page's last change is old. mongos replies with
// what its shards have sent so far, so a short reply does not mean that it has caught up.
func (p *Page) endsLongAgo() bool {
	const old = 5 * time.Second
	return len(p.Changes) > 0 && p.ReadAt.Sub(time.Unix(int64(p.Changes[len(p.Changes)-1].Time.T), 0)) > old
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
	s.fragments = assembler{}
	s.Close(ctx)
	if s.session, err = s.src.Database.Client().StartSession(options.Session().SetCausalConsistency(false)); err != nil {
		return err
	}
	src := s.src
	if s.place.onDetour() {
		src = src.OnAnyMember()
	}
	s.cursor, err = watch(mongo.NewSessionContext(ctx, s.session), src, opts, true, s.trim...)
	return err
}
