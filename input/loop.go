package input

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/cache"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/preflight"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/schema"
)

// loop owns the engine, and every goroutine that works for it.
type loop struct {
	conf    *config.Config
	log     *service.Logger
	metrics *metrics
	store   *checkpoint.Store
	schemas *schema.Set
	encoder *render.Encoder
	source  *source
	keys    *keys
	// readBack checks the first checkpoint that is written.
	readBack sync.Once

	events chan engine.Event
	// batches and outcomes are read by Benthos's goroutine. An outcome is nil for
	// a connection, and only the latest is kept.
	batches  chan engine.Send
	outcomes chan error

	// ctx ends when the loop has to, and then done is closed with err set.
	ctx     context.Context
	abort   context.CancelFunc
	done    chan struct{}
	err     error
	workers sync.WaitGroup
	tasks   map[engine.Task]*task
}

func startLoop(ctx context.Context, conf *config.Config, resources *service.Resources, m *metrics) (*loop, error) {
	l := &loop{
		conf: conf, log: resources.Logger(), metrics: m, source: &source{conf: conf, log: resources.Logger()},
		store:  checkpoint.NewStore(cache.New(resources, conf.Checkpoint.Cache, conf.Checkpoint.WriteTimeout), conf.Checkpoint.Key),
		events: make(chan engine.Event, 64), batches: make(chan engine.Send, 1), outcomes: make(chan error, 1),
		done: make(chan struct{}), tasks: map[engine.Task]*task{},
	}
	stored, schemas, warnings, err := preflight.Load(ctx, &conf.Engine, conf.Source.Exclusions, l.store)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		l.log.Warn(warning)
	}
	l.keys = &keys{cache: cache.New(resources, conf.Checkpoint.Cache, conf.Checkpoint.WriteTimeout)}
	l.schemas, l.encoder = schemas, render.NewEncoder(conf.Render, schemas)
	l.ctx, l.abort = context.WithCancel(context.Background())
	go l.run(engine.New(time.Now(), conf.Engine, stored))
	return l, nil
}

func (l *loop) run(e *engine.Engine) {
	defer close(l.done)
	defer l.source.close(l.ctx)
	defer l.workers.Wait()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for l.ctx.Err() == nil {
		select {
		case event := <-l.events:
			e.Step(time.Now(), event)
		case <-timer.C:
			e.Step(time.Now(), engine.Tick{})
		case <-l.ctx.Done():
			return
		}
		commands, wake := e.Ready()
		for _, command := range commands {
			l.carryOut(command)
		}
		timer.Reset(time.Until(wake))
	}
}

// carryOut never waits: what takes time runs on a goroutine, and posts its result.
func (l *loop) carryOut(command engine.Command) {
	switch c := command.(type) {
	case engine.Open:
		l.begin(c.Task, func(t *task) error { return l.source.open(t, c) })
	case engine.Describe:
		l.begin(c.Task, func(t *task) error { return l.source.describe(t, c) })
	case engine.Scan:
		l.begin(c.Task, func(t *task) error { return l.source.scan(t, c) })
	case engine.Next:
		l.tasks[c.Task].next <- c
	case engine.End:
		l.tasks[c.Task].end()
		delete(l.tasks, c.Task)
	case engine.Encode:
		l.workers.Go(func() {
			messages, size, err := l.encoder.Encode(c.Content, c.Bytes)
			l.metrics.countMessages(messages)
			l.post(engine.Encoded{Messages: messages, Size: size, Err: err})
		})
	case engine.Save:
		l.workers.Go(func() { l.save(c.Update) })
	case engine.Send:
		l.batches <- c
	case engine.Forget:
		l.schemas.Forget(c.Namespace)
		l.metrics.forget(c.Namespace)
	case engine.Connected:
		l.announce(nil)
	case engine.Disconnected:
		l.announce(c.Err)
	case engine.Stopped:
		l.err = c.Err
		l.abort()
	case engine.Log:
		[...]func(string){engine.Info: l.log.Info, engine.Warn: l.log.Warn, engine.Error: l.log.Error}[c.Level](c.Text)
	default:
		l.keys.carryOut(l, command)
		l.metrics.show(command)
	}
}

func (l *loop) post(event engine.Event) {
	select {
	case l.events <- event:
	case <-l.ctx.Done():
	}
}

func (l *loop) save(update checkpoint.Update) {
	update.Schemas = l.schemas.Changed()
	err := l.store.Save(l.ctx, time.Now(), update)
	if err == nil {
		l.metrics.lastCheckpoint.Set(time.Now().Unix())
		l.readBack.Do(func() {
			if _, err := l.store.Backup(l.ctx); errors.Is(err, checkpoint.ErrNotFound) {
				l.log.Warnf("The checkpoint at %s is not there when it is read back, so a restart would skip changes: use a cache that keeps its entries", l.store)
			}
		})
	}
	l.post(engine.Saved{Err: err})
}

// announce replaces the outcome that Benthos has not taken, as it does not while
// the output is blocked. An error is then logged here.
func (l *loop) announce(outcome error) {
	select {
	case missed := <-l.outcomes:
		if missed != nil {
			l.log.Errorf("Failed to connect to mongodb_cdc: %v", missed)
		}
	default:
	}
	l.outcomes <- outcome
}

// close has the engine store what is acked, unless ctx ends first.
func (l *loop) close(ctx context.Context) error {
	defer context.AfterFunc(ctx, l.abort)()
	l.post(engine.Stop{})
	<-l.done
	if l.err != nil {
		// Benthos drops the error of Close.
		l.log.Errorf("%v; the next start repeats what was sent since the last checkpoint", l.err)
	}
	return l.err
}
