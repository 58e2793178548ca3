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
)

func init() {
	service.MustRegisterBatchInput("mongodb_cdc", lint.With("mongodb_cdc", config.Spec(), config.Parse), newInput)
}

// cdcInput is what Benthos calls. Benthos calls Connect and ReadBatch from one
// goroutine, and Close from that or another.
type cdcInput struct {
	conf      *config.Config
	resources *service.Resources
	metrics   *metrics
	stop      *shutdown.Signaller

	// mu keeps Close from running beside the start of the loop.
	mu   sync.Mutex
	loop *loop // nil until the checkpoint is read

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
	return &cdcInput{conf: conf, resources: resources, metrics: newMetrics(resources.Metrics()), stop: shutdown.NewSignaller()}, nil
}

// Connect returns the outcome of the engine's next attempt. Benthos logs an error
// and turns /ready off; the engine does the waiting.
func (in *cdcInput) Connect(ctx context.Context) error {
	ctx, cancel := in.stop.SoftStopCtx(ctx)
	defer cancel()
	if err := in.start(ctx); err != nil {
		in.metrics.errors.Incr(1, string(engine.ConnectError))
		return err
	}
	err := in.failure
	in.failure = nil
	if err == nil {
		select {
		case err = <-in.loop.outcomes:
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

// start reads the checkpoint, once. From then on the state in memory counts, so a
// cache that loses its entry cannot turn a reconnect into a fresh start.
func (in *cdcInput) start(ctx context.Context) (err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.loop != nil || ctx.Err() != nil {
		return ctx.Err()
	}
	if user, _ := in.users().LoadOrStore(in.key(), in); user != in {
		return fmt.Errorf("another input of this process keeps its checkpoint at %s, and each would skip changes of the other: give each its own checkpoint_key", in.conf.Engine.Checkpoint)
	}
	in.loop, err = startLoop(ctx, in.conf, in.resources, in.metrics)
	return err
}

// ReadBatch returns the next batch that may go out.
func (in *cdcInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	if !in.wanting {
		in.wanting = true
		in.loop.post(engine.Wanted{})
	}
	for in.failure == nil {
		select {
		case send := <-in.loop.batches:
			in.wanting = false
			batch, ack := in.loop.dispatch(ctx, send)
			return batch, ack, nil
		case in.failure = <-in.loop.outcomes:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	return nil, nil, service.ErrNotConnected
}

// Close stops reading and stores what has been acked.
func (in *cdcInput) Close(ctx context.Context) error {
	in.stop.TriggerSoftStop()
	in.mu.Lock()
	defer in.mu.Unlock()
	defer in.users().CompareAndDelete(in.key(), in)
	if in.loop == nil {
		return nil
	}
	return in.loop.close(ctx)
}
