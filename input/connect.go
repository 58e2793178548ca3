package input

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/preflight"
	"github.com/mongocdc/mongocdc/internal/source"
	"github.com/mongocdc/mongocdc/schema"
)

// connect checks the deployment, opens the stream and launches a sequencer.
// Nothing is emitted or stored unless every check has passed.
func (in *cdcInput) connect(ctx context.Context) (err error) {
	if in.emitter == nil {
		if err := in.load(ctx); err != nil {
			return err
		}
	}
	if in.client == nil {
		if in.client, err = in.conf.Connection.Open(ctx); err != nil {
			return err
		}
	}
	src, err := source.New(ctx, in.client, in.conf)
	if err != nil {
		return err
	}
	o, err := in.open(ctx, src)
	if err != nil {
		return err
	}
	if err := in.begin(ctx, src, o); err != nil {
		o.stream.Close(ctx)
		return err
	}
	in.launch(newSequencer(in.emitter, src, o))
	return nil
}

// load reads the checkpoint, once. From then on the state in memory counts, so
// a cache that loses its entry cannot turn a reconnect into a fresh start.
func (in *cdcInput) load(ctx context.Context) error {
	stored, err := in.store.Load(ctx)
	if err != nil {
		return err
	}
	if stored == nil {
		stored = &checkpoint.Checkpoint{}
	}
	schemas, err := schema.Decode(stored.Schemas)
	if err != nil {
		return fmt.Errorf("the checkpoint at %s is corrupt: %w; restore it, or remove its member \"schemas\"", in.store, err)
	}
	schemas.Retain(in.conf.Scope.Captures)
	schemas.Exclude(in.conf.Excluded)

	in.emitter = newEmitter(in.conf, in.log, in.metrics, &stored.State, schemas)
	in.keeper = &keeper{conf: in.conf, log: in.log, metrics: in.metrics, store: in.store, delivery: in.emitter.delivery, schemas: schemas}
	in.work(in.keeper.run)
	in.work(in.emitter.delivery.monitor)
	return nil
}

// opened is a stream, with the collections as they were no earlier than its start.
type opened struct {
	stream      *changestream.Stream
	position    checkpoint.Position
	collections []*source.Collection
	// afterGap says that position replaces one that has left the oplog.
	afterGap bool
}

func (in *cdcInput) open(ctx context.Context, src *source.Source) (*opened, error) {
	state := in.emitter.state
	if state.Position == "" {
		return openFresh(ctx, src)
	}
	lost := in.lost
	if lost == nil {
		if o, err := openAt(ctx, src, state.Position); !errors.As(err, &lost) {
			return o, err
		}
	}
	if err := preflight.RefuseGap(in.conf, state, in.store, lost); err != nil {
		return nil, err
	}
	now, err := changestream.PositionAt(ctx, src, time.Time{})
	if err != nil {
		return nil, err
	}
	o, err := openAt(ctx, src, now)
	if err != nil {
		return nil, err
	}
	o.afterGap = true
	return o, nil
}

func openFresh(ctx context.Context, src *source.Source) (*opened, error) {
	stream, position, err := preflight.OpenFresh(ctx, src)
	if err != nil {
		return nil, err
	}
	collections, err := src.List(ctx)
	if err != nil {
		stream.Close(ctx)
		return nil, err
	}
	return &opened{stream: stream, position: position, collections: collections}, nil
}

func openAt(ctx context.Context, src *source.Source, position checkpoint.Position) (*opened, error) {
	collections, err := src.List(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := changestream.Open(ctx, src, position)
	if err != nil {
		return nil, err
	}
	return &opened{stream: stream, position: position, collections: collections}, nil
}

// begin records what a connection starts from, and stores it before any read.
func (in *cdcInput) begin(ctx context.Context, src *source.Source, o *opened) error {
	if !in.settled {
		warnings, err := preflight.Review(ctx, src, o.collections, in.emitter.state)
		if err != nil {
			return err
		}
		for _, warning := range warnings {
			in.log.Warn(warning)
		}
		next, err := reconciled(in.emitter.state, in.conf, o.position, o.collections)
		if err != nil {
			return fmt.Errorf("the checkpoint at %s is corrupt: %w", in.store, err)
		}
		in.emitter.record(replaceWith(next))
		in.settled = true
	}
	if o.afterGap {
		if err := in.emitter.bridgeGap(o.position, o.collections); err != nil {
			return err
		}
		in.lost = nil
	}
	if in.keeper.everSaved() {
		return nil
	}
	return in.keeper.flush(ctx)
}
