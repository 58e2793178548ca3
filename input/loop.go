package input

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/cdc"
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
	term    *term
	result  *result
	// requests is nil without that field.
	requests *requests
	replay   checkpoint.Replay
	// replaying is set from a rewind for a replay until its request is cleared.
	replaying atomic.Bool
	// readBack checks the first checkpoint that is written.
	readBack sync.Once

	events chan engine.Event
	// batches is read by Benthos's goroutine.
	batches  chan engine.Send
	outcomes *outcomes

	// ctx ends when the loop has to, and then done is closed with err set.
	ctx     context.Context
	abort   context.CancelFunc
	done    chan struct{}
	err     error
	stopped bool // the engine has stopped, and was not aborted
	workers sync.WaitGroup
	tasks   map[engine.Task]*task
}

// startLoop reads the checkpoint. The loop writes to the cache only within the term.
func (r *runner) startLoop(ctx context.Context, t *term) (*loop, error) {
	conf, checkpoints := r.conf, r.checkpoints.While(t.check)
	l := &loop{
		conf: conf, log: r.log, metrics: r.metrics, outcomes: r.outcomes, source: &source{conf: conf, log: r.log}, term: t, result: r.result,
		store: checkpoint.NewStore(checkpoints, conf.Checkpoint.Key), replay: checkpoint.NewReplay(checkpoints, conf.Checkpoint.Key),
		events: make(chan engine.Event, 64), batches: make(chan engine.Send, 1),
		done: make(chan struct{}), tasks: map[engine.Task]*task{},
	}
	stored, schemas, warnings, err := preflight.Load(ctx, &conf.Engine, conf.Source.Exclusions, l.store)
	if err != nil {
		return nil, err
	}
	for _, warning := range warnings {
		l.log.Warn(warning)
	}
	if err := l.rewindIfAsked(ctx, stored); err != nil {
		return nil, err
	}
	l.keys = &keys{cache: r.keys.While(t.check)}
	l.schemas, l.encoder = schemas, render.NewEncoder(conf.Render, schemas)
	l.ctx, l.abort = context.WithCancel(t.ctx)
	if err := l.startRequests(); err != nil {
		l.abort()
		return nil, err
	}
	go l.run(engine.New(time.Now(), conf.Engine, stored))
	return l, nil
}

func (l *loop) rewindIfAsked(ctx context.Context, stored *checkpoint.Checkpoint) error {
	from, err := l.replay.Pending(ctx)
	if err != nil {
		return fmt.Errorf("cannot read the checkpoint at %s: %w", l.store, err)
	}
	l.replaying.Store(from != cdc.NoPosition)
	if from != cdc.NoPosition && stored != nil {
		stored.Replay(from)
		l.log.Warnf("Replaying from %s: messages of a former holder of the lease may have arrived late, on top of newer ones", stored.Position.Time().Format(time.RFC3339))
	}
	return nil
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
		l.outcomes.announce(nil)
	case engine.Disconnected:
		l.outcomes.announce(c.Err)
	case engine.Answer:
		l.requests.answer(c)
	case engine.Stopped:
		l.stopped, l.err = true, c.Err
		l.abort()
	case engine.Log:
		[...]func(string){engine.Info: l.log.Info, engine.Warn: l.log.Warn, engine.Error: l.log.Error}[c.Level](c.Text)
	default:
		l.keys.carryOut(l, command)
		l.metrics.show(command)
		l.result.note(command)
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
	if err == nil && l.replaying.Load() {
		// The engine sends nothing before its first checkpoint.
		err = l.replay.Clear(l.ctx)
		l.replaying.Store(err != nil)
	}
	if err == nil {
		l.term.stored.Store(new(update.Head.Position))
		l.metrics.lastCheckpoint.Set(time.Now().Unix())
		l.readBack.Do(func() {
			if _, err := l.store.Backup(l.ctx); errors.Is(err, checkpoint.ErrNotFound) {
				l.log.Warnf("The checkpoint at %s is not there when it is read back, so a restart would skip changes: use a cache that keeps its entries", l.store)
			}
		})
	}
	l.post(engine.Saved{Err: err})
}

// hasEnded reports, before close, whether the engine has stopped by itself.
func (l *loop) hasEnded() bool {
	select {
	case <-l.done:
		return l.stopped
	default:
		return false
	}
}

// close has the engine store what is acked, unless ctx ends first. Whoever asks for
// a replay may have put a late checkpoint over this loop's, so that is written again.
func (l *loop) close(ctx context.Context, replay bool) error {
	defer context.AfterFunc(ctx, l.abort)()
	l.post(engine.Stop{Rewrite: replay})
	<-l.done
	if l.err != nil {
		// Benthos drops the error of Close.
		l.log.Errorf("%v; the next start repeats what was sent since the last checkpoint", l.err)
	}
	return l.err
}
