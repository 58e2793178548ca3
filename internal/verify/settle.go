package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/replica"
)

const (
	poll = 250 * time.Millisecond

	codeChangeStreamFatal = 280
	codeHistoryLost       = 286
)

// follower watches the pipeline through its checkpoint.
type follower struct {
	// mu lets one table settle at a time.
	mu    sync.Mutex
	store *checkpoint.Store
	wait  time.Duration
	// timedOut says that a wait has run out, so that the next would too. moving
	// says that the checkpoint changed during it.
	timedOut, moving bool
}

// state is empty if no checkpoint is stored.
func (f *follower) state(ctx context.Context) (*checkpoint.State, error) {
	stored, err := f.store.Load(ctx)
	if err != nil || stored == nil {
		return checkpoint.NewState(), err
	}
	return &stored.State, nil
}

// difference is a key whose row is not what the source has.
type difference struct {
	inSource bool
	stored   replica.Stored
}

// settle decides about each of keys. Everything up to the checkpoint's position
// has been delivered, so a key that differs, and has had no change since then, is
// wrong. One that has had a change is waited for. A document that changes all the
// time may never be seen equal; but once the position has passed the start of
// the wait, the pipeline is known to keep up, and will replace that row whole.
func (p *pass) settle(ctx context.Context, keys []string) error {
	if len(keys) == 0 {
		return nil
	}
	p.follower.mu.Lock()
	defer p.follower.mu.Unlock()
	began, err := p.src.Now(ctx)
	if err != nil {
		return err
	}
	f, deadline := p.follower, time.Now().Add(p.follower.wait)
	var first, examined string // checkpoints, as progress gives them
	for {
		// The checkpoint is read before the rows, so that they are at least as new.
		state, err := f.state(ctx)
		if err != nil {
			return err
		}
		pending, ids, err := p.differences(ctx, keys)
		if err != nil || len(pending) == 0 {
			return err
		}
		mark, copying := p.progressOf(state)
		if first == "" {
			first = mark
		}
		f.moving = f.moving || mark != first
		if mark != examined && !copying && state.Position != cdc.NoPosition {
			examined = mark
			wrong, err := p.unchangedSince(ctx, state.Position, began, pending, ids)
			if err != nil {
				return err
			}
			if err := p.reportWrong(ctx, wrong); err != nil {
				return err
			}
			maps.DeleteFunc(pending, func(key string, _ difference) bool { _, is := wrong[key]; return is })
			if wrong != nil && state.Position.Timestamp().After(began) || len(pending) == 0 {
				p.report.InFlight += int64(len(pending))
				return nil
			}
		}
		if f.timedOut || time.Now().After(deadline) {
			f.timedOut = true
			return p.giveUp(ctx, state, began, pending, ids)
		}
		keys = slices.Collect(maps.Keys(pending))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(poll):
		}
	}
}

// giveUp decides about the keys that still differ at the end of the wait. If the
// checkpoint stands still, their changes are not on their way.
func (p *pass) giveUp(ctx context.Context, state *checkpoint.State, began cdc.Time, pending map[string]difference, ids identities) (err error) {
	wrong := pending
	switch {
	case p.follower.moving:
		wrong = nil
	case state.Position == cdc.NoPosition:
		// The pipeline may run, with a cache that only it can read.
		if wrong, err = p.unchangedSince(ctx, cdc.NoPosition, began, pending, ids); err != nil {
			return err
		}
	}
	for _, key := range slices.Sorted(maps.Keys(pending)) {
		if _, is := wrong[key]; !is {
			p.report.Undecided.add(key, p.limit)
		}
	}
	return p.reportWrong(ctx, wrong)
}

// progressOf returns a text that changes when the pipeline gets on, and whether a copy or a sweep is due for the table.
func (p *pass) progressOf(state *checkpoint.State) (mark string, copying bool) {
	jobs := state.AllJobs()
	copying = slices.ContainsFunc(jobs, func(job checkpoint.Job) bool {
		return job.Namespace == cdc.Namespace{} || slices.ContainsFunc(p.sources, func(c *cdc.Collection) bool { return c.Namespace == job.Namespace })
	})
	return fmt.Sprint(state.Position, jobs), copying
}

func (p *pass) differences(ctx context.Context, keys []string) (map[string]difference, identities, error) {
	found := map[string]difference{}
	ids, err := p.lookUp(ctx, keys, func(coll *cdc.Collection, rows []replica.Row, _ replica.Time) error {
		stored, err := p.destination.Compare(ctx, p.table, coll, rows)
		if err != nil {
			return err
		}
		for i, row := range rows {
			if !p.agrees(row, stored[i]) {
				found[row.Key] = difference{inSource: row.Body != nil, stored: stored[i]}
			}
		}
		return nil
	})
	return found, ids, err
}

// unchangedSince returns those of pending that have had no change after a
// position or, without one, after began. It returns nil if the stream cannot say.
func (p *pass) unchangedSince(ctx context.Context, after cdc.Position, began cdc.Time, pending map[string]difference, ids identities) (map[string]difference, error) {
	until, err := p.src.Now(ctx)
	if err != nil {
		return nil, err
	}
	from := cdc.Time{T: began.T, I: began.I + 1}
	if after != cdc.NoPosition {
		from = after.Timestamp()
	}
	// A change is matched by its _id, or by its key where that gives no _id.
	byID, unchanged := map[string][]string{}, maps.Clone(pending)
	for key, id := range ids {
		value := string(cdc.AppendComparable(nil, id))
		byID[value] = append(byID[value], key)
	}
	for _, coll := range p.sources {
		err := p.changes(ctx, coll, after, from, until, func(key bson.Raw) {
			if key == nil {
				clear(unchanged) // a drop or a rename
				return
			}
			for _, stored := range byID[cdc.ComparableID(key)] {
				delete(unchanged, stored)
			}
			if text, err := replica.KeyText(key); err == nil {
				delete(unchanged, p.destination.StoredKey(text))
			}
		})
		if mongodb.HasCode(err, codeChangeStreamFatal, codeHistoryLost) {
			return nil, nil
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the recent changes of %q: %w", coll.Namespace, err)
		}
	}
	return unchanged, nil
}

// changes passes to use the key of each change after a position, from one time through another.
// An ignored update is none, since it will mend no row.
func (p *pass) changes(ctx context.Context, coll *cdc.Collection, after cdc.Position, from, until cdc.Time, use func(key bson.Raw)) error {
	if from.After(until) {
		return nil
	}
	fields := bson.M{"documentKey": 1, "operationType": 1}
	if p.src.IgnoredUpdates.Of(coll.Collection) != nil {
		fields["updateDescription"] = 1
	}
	opts := options.ChangeStream().SetStartAtOperationTime(&from).SetMaxAwaitTime(50 * time.Millisecond).SetBatchSize(10 * pageDocuments)
	stages := changestream.WithSplit(p.src.Version, mongo.Pipeline{{{Key: "$project", Value: fields}}})
	stream, err := p.src.DatabaseOf(coll.Namespace).Collection(coll.Collection).Watch(ctx, stages, opts)
	if err != nil {
		return err
	}
	defer mongodb.Release(ctx, stream.Close)
	for {
		isEvent := stream.TryNext(ctx)
		if err := stream.Err(); err != nil {
			return err
		}
		at := cdc.PositionOf(stream.ResumeToken())
		if isEvent && cdc.PositionOf(stream.Current.Lookup("_id").Document()) > after {
			key, _ := stream.Current.Lookup("documentKey").DocumentOK()
			description, isUpdate := stream.Current.Lookup("updateDescription").DocumentOK()
			if !isUpdate || !changestream.Ignores(p.src, coll, key, description) {
				use(key)
			}
		}
		if at.Timestamp().After(until) && stream.RemainingBatchLength() == 0 || !isEvent && (stream.ID() == 0 || !at.Timestamp().Before(until)) {
			return nil
		}
	}
}

// reportWrong adds keys to the report and, under --repair, repairs them.
func (p *pass) reportWrong(ctx context.Context, wrong map[string]difference) error {
	for _, key := range slices.Sorted(maps.Keys(wrong)) {
		switch d := wrong[key]; {
		case !d.stored.Exists:
			p.report.Missing.add(key, p.limit)
		case !d.inSource:
			p.report.Extra.add(key, p.limit)
		default:
			p.report.Different.add(key, p.limit)
		}
	}
	if p.repairs {
		return p.repair(ctx, wrong)
	}
	return nil
}
