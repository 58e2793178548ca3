package changestream

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// cursor turns the replies of one of the server's cursors into pages. It recovers
// from nothing, and is not safe for concurrent use.
type cursor struct {
	*mongo.ChangeStream
	src *mongodb.Source
	// trace names its member.
	trace *connection.Trace
	// session has heard the cluster time of each reply.
	session   *mongo.Session
	fragments assembler
}

// openCursor takes the trace of ctx's route.
func openCursor(ctx context.Context, src *mongodb.Source, trace *connection.Trace, opts *options.ChangeStreamOptionsBuilder, stages []bson.D) (c *cursor, err error) {
	c = &cursor{src: src, trace: trace}
	if c.session, err = src.Database.Client().StartSession(options.Session().SetCausalConsistency(false)); err != nil {
		return nil, err
	}
	if c.ChangeStream, err = watch(mongo.NewSessionContext(ctx, c.session), src, opts, stages...); err == nil {
		return c, nil
	}
	if ctx.Err() != nil {
		// The reply with the cursor's id may have been on its way.
		c.kill(ctx, bson.D{{Key: "killSessions", Value: bson.A{c.session.ID()}}})
	}
	c.session.EndSession(ctx)
	return nil, err
}

func (c *cursor) close(ctx context.Context) {
	mongodb.Release(ctx, c.Close)
	c.session.EndSession(ctx)
}

// kill ends a cursor whose request was cancelled. The driver tries that at most with
// the cancelled context, and then forgets the cursor.
func (c *cursor) kill(ctx context.Context, command bson.D) {
	member, _ := c.trace.Last()
	mongodb.Release(connection.Route{Only: member}.On(ctx), func(ctx context.Context) error {
		return c.src.Database.RunCommand(ctx, command).Err()
	})
}

// poll returns the next reply, of at most asked events.
func (c *cursor) poll(ctx context.Context, asked int32) (p page, err error) {
	id := c.ID()
	c.SetBatchSize(asked)
	var slab mongodb.Slab
	var last change
	for c.TryNext(ctx) {
		left := c.RemainingBatchLength()
		if p.replied++; p.replied == 1 {
			p.events = make([]change, 0, left+1)
		}
		next := parse(slab.Keep(c.Current), &last)
		if next.split != nil || c.fragments.open() {
			event, err := c.fragments.add(next.Event, next.split)
			if err != nil {
				return page{}, err
			}
			next = parse(event, &last)
		}
		if next.Event != nil {
			last, p.events = next, append(p.events, next)
		}
		if left == 0 {
			break
		}
	}
	if err := c.Err(); err != nil {
		if ctx.Err() != nil {
			c.kill(ctx, bson.D{{Key: "killCursors", Value: "$cmd.aggregate"}, {Key: "cursors", Value: bson.A{id}}})
		}
		return page{}, err
	}

	p.Position, p.readAt, p.bytes = positionOf(c.ChangeStream), time.Now(), slab.Bytes
	if c.fragments.open() {
		p.Position = last.Position()
	}
	p.clusterTime.T, p.clusterTime.I, _ = c.session.ClusterTime().Lookup("$clusterTime", "clusterTime").TimestampOK()
	const halfReply = 8 << 20 // a reply this large may have been cut at 16 MB
	p.Behind = p.replied >= int(asked) || slab.Bytes >= halfReply || c.fragments.open() || c.src.Mongos && p.endsLongAgo()
	return p, nil
}

// endsLongAgo reports whether the page's last change is old. mongos replies with
// what its shards have sent so far, so a short reply does not mean that it has caught up.
func (p *page) endsLongAgo() bool {
	const old = 5 * time.Second
	return len(p.events) > 0 && p.readAt.Sub(cdc.WallTime(p.events[len(p.events)-1].Time)) > old
}
