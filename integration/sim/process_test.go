package sim_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/keyset"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/schema"
)

var errInjected = errors.New("injected")

// process is one life of the input: what package input does, without goroutines.
type process struct {
	w       *world
	opts    engine.Options
	engine  *engine.Engine
	store   *checkpoint.Store
	encoder *render.Encoder
	keys    *keyset.Log
	// tasks holds, for each that has not been ended, what a Next does.
	tasks  map[engine.Task]func(engine.Next)
	stream *stream
	wake   time.Time
	// ready is whether the pipeline reads, and wanting whether it waits for a batch.
	ready, wanting, stopping bool
	inFlight                 int
	// replays says that it has rewound, and that no checkpoint says so yet.
	replays bool
	// saved says that the checkpoint shows what this process has found to do.
	saved bool
	// requests counts those that are not yet answered, and so may not be in the checkpoint.
	requests int
	// began is the position of the source's last entry when the process began.
	began cdc.Position

	watch watch
}

func (w *world) start() {
	p := &process{w: w, opts: w.setup.options(), store: checkpoint.NewStore(w.cache, "key"), tasks: map[engine.Task]func(engine.Next){}, watch: newWatch(w)}
	stored, err := p.store.Load(context.Background())
	if err == nil {
		err = p.opts.Admit(stored)
	}
	w.require(err == nil, "the checkpoint does not open: %v", err)
	if p.replays = w.replayFrom != cdc.NoPosition; p.replays {
		stored.Replay(w.replayFrom)
		w.checks.position = stored.Position
		w.tracef("replaying from %s", stored.Position.Time())
	}
	w.checks.relied = w.checks.position
	p.encoder = render.NewEncoder(w.setup.rendering(), schema.NewSet())
	p.keys = keyset.New(w.cache, "key")
	p.keys.SealAt = w.setup.sealAt
	p.engine = engine.New(w.now, p.opts, stored)
	w.process, p.began = p, w.source.token(len(w.source.history)-1)
	p.step(engine.Tick{})
}

// crash ends the process at once. What the output holds lands now or never.
func (w *world) crash() {
	w.process = nil
	w.sink.abandon()
}

// stop shuts down as Benthos does: it reads no more, awaits the acks, and closes.
func (p *process) stop() {
	p.stopping = true
	if p.inFlight == 0 {
		p.step(engine.Stop{Rewrite: p.w.replayFrom != cdc.NoPosition})
	}
}

// restart has a supervisor start the next process.
func (w *world) restart() {
	w.crash()
	if w.random != nil {
		w.after(time.Duration(w.pick(2000))*time.Millisecond, w.start)
	}
}

// acceptAfter is an operator who takes some time to do as the log says.
func (w *world) acceptAfter(d time.Duration) {
	w.accepting++
	w.after(d, func() {
		w.accepting--
		w.accept()
	})
}

// accept stops the pipeline and does what mongocdc checkpoint accept does.
func (w *world) accept() {
	if w.process != nil {
		w.restart()
	}
	calm := w.calm
	w.calm = true
	defer func() { w.calm = calm }()
	store := checkpoint.NewStore(w.cache, "key")
	stored, err := store.Load(context.Background())
	w.require(err == nil, "the checkpoint does not open: %v", err)
	w.checks.gaveUpDeletes = w.checks.gaveUpDeletes || !stored.MissingDeletes.IsZero() || stored.Keys.Lossy
	stored.Apply(checkpoint.Accept{})
	w.require(store.Save(context.Background(), w.now, checkpoint.Update{Head: stored.Head}) == nil, "cannot accept")
}

func (p *process) alive() bool { return p.w.process == p }

func (p *process) step(event engine.Event) {
	w := p.w
	if !p.alive() {
		return
	}
	if w.fault("crash", 400) {
		w.restart()
		return
	}
	p.engine.Step(w.now, event)
	commands, wake := p.engine.Ready()
	for _, c := range commands {
		p.watch.command(p, c)
		p.carryOut(c)
	}
	w.require(wake.After(w.now), "the engine asks for a tick at once")
	if !p.wake.After(w.now) || wake.Before(p.wake) {
		p.wake = wake
		w.after(wake.Sub(w.now), func() {
			if p.wake.Equal(wake) {
				p.step(engine.Tick{})
			}
		})
	}
}

func (p *process) carryOut(command engine.Command) {
	w := p.w
	switch c := command.(type) {
	case engine.Open:
		p.open(c)
	case engine.Describe:
		p.describe(c)
	case engine.Scan:
		p.scan(c)
	case engine.Next:
		w.require(p.tasks[c.Task] != nil, "a Next for task %d, which has no next event", c.Task)
		p.tasks[c.Task](c)
	case engine.End:
		delete(p.tasks, c.Task)
	case engine.Encode:
		w.later(encoding, func() { p.encode(c) })
	case engine.Send:
		p.wanting = false
		p.inFlight++
		w.sink.receive(p, c)
		p.read()
	case engine.Save:
		w.later(saving, func() { p.save(c) })
	case engine.Connected:
		p.ready = true
		p.read()
	case engine.Disconnected:
		p.ready = false
		w.tracef("disconnected: %v", c.Err)
		if strings.Contains(c.Err.Error(), "Repairs have stopped") && w.random != nil {
			w.acceptAfter(0)
		}
	case engine.CountError:
		if c.Kind == engine.OtherDeploymentError && w.random != nil {
			w.acceptAfter(time.Duration(w.pick(5000)) * time.Millisecond)
		}
	case engine.CountGap:
		w.checks.hadGap = true
	case engine.Answer:
		p.requests--
		w.tracef("request %d is answered: %v", c.Request, c.Err)
	case engine.Stopped:
		w.tracef("stopped: %v", c.Err)
		if c.Err == nil && !p.stopping {
			p.checkEnd()
		}
		w.restart()
	case engine.Log:
		w.tracef("%s: %s", [...]string{"info", "warn", "error"}[c.Level], c.Text)
	default:
		p.carryOutOnKeys(command)
	}
}

// begin starts a task with the step that gives its first event.
func (p *process) begin(task engine.Task, s step, event func() engine.Event) {
	p.tasks[task] = nil
	p.answer(task, s, event)
}

// answer reads the source at one time and tells the engine at a later one. By
// then the task may have been ended, and the engine must drop the event.
func (p *process) answer(task engine.Task, s step, event func() engine.Event) {
	p.w.later(s, func() {
		if _, running := p.tasks[task]; !running || !p.alive() {
			return
		}
		var e engine.Event = engine.Failed{Task: task, Err: fmt.Errorf("cannot %s: %w", s, errInjected)}
		if !p.w.fault("failed "+string(s), 40) {
			e = event()
		}
		p.w.reply(s, func() { p.step(e) })
	})
}

func (p *process) oplogGrew() {
	if p.stream != nil {
		p.stream.answer()
	}
}

func (p *process) encode(c engine.Encode) {
	if p.w.fault("failed encode", 500) {
		p.step(engine.Encoded{Err: errInjected})
		return
	}
	messages, size, err := p.encoder.Encode(c.Content, c.Bytes)
	p.w.require(err == nil, "cannot encode: %v", err)
	p.watch.encoded(p, c.Content, messages, size)
	p.step(engine.Encoded{Messages: messages, Size: size})
}

func (p *process) read() {
	p.w.later(reading, func() {
		if p.ready && !p.wanting && !p.stopping && p.inFlight < p.w.setup.batchesInFlight {
			p.wanting = true
			p.step(engine.Wanted{})
		}
	})
}

func (p *process) ack(c engine.Send, results []cdc.Result) {
	p.inFlight--
	p.watch.acked(c, results)
	p.step(engine.Acked{Batch: c.Batch, Results: results})
	p.read()
	if p.stopping {
		p.stop()
	}
}

func (p *process) save(c engine.Save) {
	if !p.alive() {
		return
	}
	err := p.store.Save(context.Background(), p.w.now, c.Update)
	if err != nil && p.w.fault("crash in a write", 2) {
		p.w.restart()
	}
	p.w.checks.stored(p.w, err == nil)
	p.saved = p.saved || err == nil
	if err == nil && p.replays {
		p.replays, p.w.replayFrom = false, cdc.NoPosition
	}
	p.step(engine.Saved{Err: err})
}

func (p *process) request(id engine.Request, name string) {
	p.requests++
	p.step(engine.Requested{Request: id, Namespace: namespace(name)})
}
