package input

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/Jeffail/shutdown"
	"github.com/cenkalti/backoff/v4"
	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/lint"
	"github.com/mongocdc/mongocdc/internal/source"
)

func init() {
	service.MustRegisterBatchInput("mongodb_cdc", lint.With("mongodb_cdc", config.Spec(), config.Parse), newInput)
}

// cdcInput is the lifecycle. Its emitter, and so everything that is emitted and
// not yet acked, outlives a connection: a reconnect goes on from what was last
// emitted, and an ack from before it is as good as any other.
type cdcInput struct {
	conf    *config.Config
	log     *service.Logger
	metrics *metrics
	store   *checkpoint.Store
	stop    *shutdown.Signaller
	workers sync.WaitGroup

	// mu keeps Close from running beside Connect.
	mu      sync.Mutex
	client  *mongo.Client
	emitter *emitter
	keeper  *keeper
	// settled is set once the stored state has been fitted to the configuration.
	settled bool
	run     *run
	retry   *backoff.ExponentialBackOff
	// lost is set if the last run found the position that it began at lost.
	// mongos may say so only after Open has stopped waiting for its shards.
	lost *changestream.LostError
}

// run is the work of one connection.
type run struct {
	from checkpoint.Position
	done chan struct{}
	// err and progressed may be read once done is closed.
	err        error
	progressed bool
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
		conf:    conf,
		log:     resources.Logger(),
		metrics: newMetrics(resources.Metrics()),
		store:   checkpoint.NewStore(resources, conf),
		stop:    shutdown.NewSignaller(),
		retry:   newBackOff(50*time.Millisecond, 5*time.Second),
	}, nil
}

func newBackOff(first, longest time.Duration) *backoff.ExponentialBackOff {
	return backoff.NewExponentialBackOff(backoff.WithInitialInterval(first), backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
}

// Connect starts a run. It first reports why the last one ended: Benthos then
// logs the cause, turns /ready off and waits, where it would otherwise reconnect
// at once and spin on a fault that lasts.
func (in *cdcInput) Connect(ctx context.Context) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	ctx, cancel := in.stop.SoftStopCtx(ctx)
	defer cancel()

	var err error
	kind := errorConnect
	if last := in.run; last != nil {
		select {
		case <-last.done:
		default:
			return nil
		}
		if in.run = nil; last.progressed {
			in.retry.Reset()
		}
		err, kind = last.err, errorRead
		if lost, ok := errors.AsType[*changestream.LostError](err); ok && lost.Position == last.from {
			in.lost = lost
		}
	} else if err = in.connect(ctx); err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	in.metrics.countError(kind, err)
	return service.NewErrBackOff(in.conf.Conceal(err), in.retry.NextBackOff())
}

// launch runs a sequencer until it fails or the input is closed.
func (in *cdcInput) launch(s *sequencer) {
	r := &run{from: s.state.Position, done: make(chan struct{})}
	in.run = r
	in.work(func(ctx context.Context) {
		defer close(r.done)
		r.err = s.run(ctx)
		r.progressed = s.progressed
	})
}

// work starts a goroutine that Close stops and waits for.
func (in *cdcInput) work(job func(context.Context)) {
	in.workers.Go(func() {
		ctx, cancel := in.stop.SoftStopCtx(context.Background())
		defer cancel()
		job(ctx)
	})
}

// ReadBatch returns the next batch that may go out.
func (in *cdcInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	in.mu.Lock()
	r, e := in.run, in.emitter
	in.mu.Unlock()
	if r == nil {
		return nil, nil, service.ErrNotConnected
	}
	return e.delivery.next(ctx, r.done)
}

// Close stops reading and stores what has been acked.
func (in *cdcInput) Close(ctx context.Context) error {
	in.stop.TriggerSoftStop()
	in.mu.Lock()
	defer in.mu.Unlock()
	in.workers.Wait()

	var err error
	if in.keeper != nil {
		if err = in.keeper.flush(ctx); err != nil {
			// Benthos drops the error of Close.
			in.log.Errorf("%v; the next start repeats what was sent since the last checkpoint", err)
		}
	}
	if in.client != nil {
		source.Release(ctx, in.client.Disconnect)
		in.client = nil
	}
	in.stop.TriggerHasStopped()
	return err
}
