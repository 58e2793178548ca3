package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/cache"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/keyset"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/preflight"
)

// editorLease is the lease that is taken for a config that has none.
const editorLease = 10 * time.Second

// editor changes a checkpoint, and writes only while it holds the lease.
type editor struct {
	conf  *config.Config
	out   io.Writer
	lease *cache.Lease
	hold  atomic.Pointer[checkpoint.Hold]
	cache *cache.Cache
	store *checkpoint.Store
	// cleared says that the lease is the checkpoint's last entry.
	cleared bool
}

func newEditor(t target, out io.Writer) *editor {
	c := t.conf.Checkpoint
	e := &editor{conf: t.conf, out: out, lease: cache.NewLease(cache.New(t.caches, c.Cache, c.WriteTimeout), c.Key, cmp.Or(c.Lease, editorLease))}
	e.cache = cache.New(t.caches, c.Cache, c.WriteTimeout).While(func(context.Context) error {
		if !e.hold.Load().HeldAt(time.Now()) {
			return errors.New("the lease was lost meanwhile: run the command again")
		}
		return nil
	})
	e.store = checkpoint.NewStore(e.cache, c.Key)
	return e
}

func (e *editor) say(format string, args ...any) { fmt.Fprintf(e.out, format+"\n", args...) }

func (e *editor) underLease(ctx context.Context, edit func() error) error {
	if e.conf.Checkpoint.Lease == 0 {
		e.say("With lease: 0s, a pipeline that is still running goes unnoticed, and would undo this.")
	}
	wake, err := e.take(ctx)
	if err != nil {
		return err
	}
	edited := make(chan struct{})
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for term := e.hold.Load().Term; ; {
			select {
			case <-edited:
				return
			case <-time.After(time.Until(wake)):
			}
			var hold checkpoint.Hold
			if hold, wake, _ = e.lease.Step(ctx); hold.Term == term { // a failure shows once the hold has run out
				e.hold.Store(&hold)
			}
		}
	})
	err = edit()
	close(edited)
	renewing.Wait()
	if (e.cleared || e.conf.Checkpoint.Lease == 0) && e.hold.Load().HeldAt(time.Now()) {
		return errors.Join(err, e.lease.Remove(ctx))
	}
	return errors.Join(err, e.lease.Release(ctx))
}

// take waits out the lease of an instance that has died, and refuses one that is renewed.
func (e *editor) take(ctx context.Context) (time.Time, error) {
	var first checkpoint.LeaseRecord
	for {
		hold, wake, err := e.lease.Step(ctx)
		switch record := hold.Record; {
		case err != nil:
			return wake, err
		case hold.HeldAt(time.Now()):
			e.hold.Store(&hold)
			return wake, nil
		case record.State != checkpoint.LeaseHeld || record == first:
		case first.State == checkpoint.LeaseHeld:
			return wake, fmt.Errorf("%s holds the lease on the checkpoint at %s, so nothing is changed: stop every instance of the pipeline first, standbys too", record.Holder, e.store)
		default:
			first = record
			e.say("Waiting up to %v to see whether %s still holds the lease.", record.Length, record.Holder)
		}
		select {
		case <-time.After(time.Until(wake)):
		case <-ctx.Done():
			return wake, ctx.Err()
		}
	}
}

func (e *editor) replay() checkpoint.Replay {
	return checkpoint.NewReplay(e.cache, e.conf.Checkpoint.Key)
}

func (e *editor) reset(ctx context.Context) error {
	if err := e.store.Remove(ctx); err != nil {
		return err
	}
	if err := errors.Join(keyset.Remove(ctx, e.cache, e.conf.Checkpoint.Key), e.replay().Clear(ctx)); err != nil {
		return fmt.Errorf("the checkpoint at %s is removed, but not all beside it: %w; run the command again", e.store, err)
	}
	e.cleared = true
	e.say("Nothing is stored at %s any more. The next start is a fresh one, and sends no delete for a document that is gone by then.", e.store)
	return nil
}

// forgetSchemas does not decode them, since they may be damaged.
func (e *editor) forgetSchemas(ctx context.Context) error {
	stored, err := e.store.Load(ctx)
	if err != nil {
		return err
	}
	if stored == nil {
		return e.noCheckpoint()
	}
	for ns := range stored.Schemas {
		stored.Schemas[ns] = nil
	}
	if err := e.store.Amend(ctx, time.Now(), stored, stored.Schemas); err != nil {
		return err
	}
	e.say("The checkpoint at %s holds no schemas any more. They are learnt anew from the next documents.", e.store)
	return nil
}

func (e *editor) noCheckpoint() error {
	e.cleared = true
	return fmt.Errorf("there is no checkpoint at %s: check checkpoint_cache and checkpoint_key, or set start_at to choose where a fresh start begins", e.store)
}

// amend stores the checkpoint as change leaves it.
func (e *editor) amend(ctx context.Context, change func(*checkpoint.Checkpoint) error) error {
	stored, schemas, _, err := preflight.Load(ctx, &e.conf.Engine, e.conf.Source.Exclusions, e.store)
	if err != nil {
		return err
	}
	if stored == nil {
		return e.noCheckpoint()
	}
	if err := change(stored); err != nil {
		return err
	}
	return e.store.Amend(ctx, time.Now(), stored, schemas.Changed())
}

func (e *editor) rewind(ctx context.Context, to time.Time) error {
	to = to.UTC().Truncate(time.Second)
	err := e.amend(ctx, func(stored *checkpoint.Checkpoint) error {
		if at := stored.Position.Time(); to.After(at) {
			return fmt.Errorf("%s is after the stored position of %s, and rewind skips no changes: choose an earlier time", to.Format(time.RFC3339), at.Format(time.RFC3339))
		}
		position, err := e.positionAt(ctx, &stored.State, to)
		if errors.As(err, new(*cdc.LostError)) {
			return fmt.Errorf("the oplog does not reach back to %s, so nothing is changed: choose a later time, or add a backfill", to.Format(time.RFC3339))
		}
		if err == nil {
			stored.Rewind(position)
		}
		return e.conf.Source.Conceal(err)
	})
	if err == nil {
		e.say("The checkpoint at %s is back at %s. The next start sends the changes since then again.", e.store, to.Format(time.RFC3339))
	}
	return err
}

// positionAt refuses a state from another history, whose gap a rewind would hide.
func (e *editor) positionAt(ctx context.Context, state *checkpoint.State, at time.Time) (cdc.Position, error) {
	source := shortPolls(e.conf.Source)
	client, err := source.Connection.Open(ctx)
	if err != nil {
		return cdc.NoPosition, err
	}
	defer mongodb.Release(ctx, client.Disconnect)
	src, err := mongodb.New(ctx, client, source)
	if err != nil {
		return cdc.NoPosition, err
	}
	pageBytes := e.conf.Engine.Budget.StreamPage
	stream, err := changestream.Open(ctx, src, state.Position, historyOf(state), time.Time{}, pageBytes)
	if lost, is := errors.AsType[*cdc.LostError](err); is && lost.OtherHistory != "" {
		return cdc.NoPosition, fmt.Errorf("%s, so nothing is changed: that is a gap, which mongocdc status explains", lost.Error())
	}
	if err != nil {
		return cdc.NoPosition, err
	}
	stream.Close(ctx)
	return changestream.ResumableAt(ctx, src, at, pageBytes)
}

func (e *editor) accept(ctx context.Context) error {
	var accepted []string
	err := e.amend(ctx, func(stored *checkpoint.Checkpoint) error {
		if stored.Repairs > 0 {
			accepted = append(accepted, "Repairs are allowed again.")
		}
		if len(stored.FormerUUIDs) > 0 {
			accepted = append(accepted, "The new deployment is the source from now on. The next start sends a delete for each document that it lacks.")
		}
		if !stored.MissingDeletes.IsZero() || stored.Keys.Lossy {
			accepted = append(accepted, "The deletes that no remembered key names are given up.")
		}
		stored.Apply(checkpoint.Accept{})
		return nil
	})
	if err != nil {
		return err
	}
	// A replay from a position that has left the oplog would otherwise be a gap for ever.
	from, err := e.replay().Pending(ctx)
	if err == nil && from != cdc.NoPosition {
		if _, lost := e.positionAt(ctx, checkpoint.NewState(), from.Time()); errors.As(lost, new(*cdc.LostError)) {
			accepted = append(accepted, fmt.Sprintf("The replay from %s is given up, since the oplog does not reach it. A backfill mends what may have arrived late.", from.Time().Format(time.RFC3339)))
			err = e.replay().Clear(ctx)
		}
	}
	if err != nil {
		return err
	}
	if len(accepted) == 0 {
		e.say("The checkpoint at %s has nothing to accept.", e.store)
	}
	for _, line := range accepted {
		e.say("%s", line)
	}
	return nil
}
