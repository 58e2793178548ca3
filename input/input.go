package input

import (
	"context"
	"fmt"
	"sync"

	"github.com/Jeffail/shutdown"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/lint"
	"github.com/mongocdc/mongocdc/internal/replica"
)

func init() {
	service.MustRegisterBatchInput("mongodb_cdc", lint.With("mongodb_cdc", config.Spec(), config.Parse), newInput)
}

// cdcInput is what Benthos calls. Benthos calls Connect and ReadBatch from one
// goroutine, and Close from that or another.
type cdcInput struct {
	conf      *config.Config
	resources *service.Resources
	runner    *runner
	stop      *shutdown.Signaller
	headroom  [][]byte
	// closed tells the replica outputs that are built later that this input captures nothing.
	closed func()

	// mu keeps Close from running beside the start of the runner.
	mu      sync.Mutex
	started bool
	// err is the runner's, once stop says that it has stopped.
	err error

	// loop is the one that batches are read from, or nil.
	loop *loop
	// wanting says that the engine has been asked for a batch.
	wanting bool
	// failure is why the input is not connected, until Connect has returned it.
	failure error
}

func newInput(parsed *service.ParsedConfig, resources *service.Resources) (service.BatchInput, error) {
	conf, err := config.Parse(parsed)
	if err != nil {
		return nil, err
	}
	if !resources.HasCache(conf.Checkpoint.Cache) {
		return nil, fmt.Errorf("field checkpoint_cache: there is no cache labelled %q; add one under cache_resources", conf.Checkpoint.Cache)
	}
	return &cdcInput{
		conf: conf, resources: resources, runner: newRunner(conf, resources), stop: shutdown.NewSignaller(), headroom: newHeadroom(conf.Engine.Budget),
		closed: replica.AddSource(resources, replica.Source{Server: conf.Source.Connection, Scope: conf.Source.Scope, Mode: conf.Render.Mode}),
	}, nil
}

// Connect returns the outcome of the next attempt, which for a standby is success.
// Benthos logs an error and turns /ready off; the runner does the waiting.
func (in *cdcInput) Connect(ctx context.Context) error {
	ctx, cancel := in.stop.SoftStopCtx(ctx)
	defer cancel()
	if err := in.start(ctx); err != nil {
		in.runner.metrics.errors.Incr(1, string(engine.ConnectError))
		return err
	}
	err := in.failure
	in.failure = nil
	if err == nil {
		select {
		case err = <-in.runner.outcomes.latest:
		case <-in.runner.finished:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	if err != nil {
		return service.NewErrBackOff(err, 0)
	}
	return nil
}

// keyUse is the place of a checkpoint, among the values that a pipeline's components share.
type keyUse struct{ cache, key string }

func (in *cdcInput) users() *sync.Map {
	users, _ := in.resources.GetOrSetGeneric(keyUse{}, new(sync.Map))
	return users.(*sync.Map)
}

func (in *cdcInput) key() keyUse { return keyUse{in.conf.Checkpoint.Cache, in.conf.Checkpoint.Key} }

// start starts the runner, once.
func (in *cdcInput) start(ctx context.Context) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.started || ctx.Err() != nil {
		return ctx.Err()
	}
	if user, _ := in.users().LoadOrStore(in.key(), in); user != in {
		return fmt.Errorf("another input of this process keeps its checkpoint at %s, and each would skip changes of the other: give each its own checkpoint_key", in.conf.Engine.Checkpoint)
	}
	in.started = true
	go func() {
		defer in.stop.TriggerHasStopped()
		stop, cancelStop := in.stop.SoftStopCtx(context.Background())
		defer cancelStop()
		abort, cancelAbort := in.stop.HardStopCtx(context.Background())
		defer cancelAbort()
		in.err = in.runner.run(stop, abort)
	}()
	return nil
}

// ReadBatch returns the next batch that may go out.
func (in *cdcInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	in.runner.offered.Store(0)
	for in.failure == nil {
		var batches chan engine.Send
		if in.loop != nil {
			batches = in.loop.batches
			in.want()
		}
		select {
		case in.loop = <-in.runner.loops:
			in.wanting = false
		case send := <-batches:
			in.wanting = false
			if in.loop.term.check(ctx) == nil && in.loop.ctx.Err() == nil {
				batch, ack := in.loop.dispatch(ctx, send)
				return batch, in.runner.answering(in.loop.term, ack), nil
			}
		case in.failure = <-in.runner.outcomes.latest:
		case <-in.runner.finished:
			return nil, nil, service.ErrEndOfInput
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	return nil, nil, service.ErrNotConnected
}

func (in *cdcInput) want() {
	if !in.wanting {
		in.wanting = true
		in.loop.post(engine.Wanted{})
	}
}

// Close stops reading, stores what has been acked, and releases the lease.
func (in *cdcInput) Close(ctx context.Context) error {
	in.stop.TriggerSoftStop()
	in.mu.Lock()
	defer in.mu.Unlock()
	defer in.users().CompareAndDelete(in.key(), in)
	defer in.closed()
	if !in.started {
		return nil
	}
	defer context.AfterFunc(ctx, in.stop.TriggerHardStop)()
	<-in.stop.HasStoppedChan()
	return in.err
}
