package input

import (
	"context"

	"github.com/mongocdc/mongocdc/internal/engine"
)

// task is a goroutine that reads from MongoDB for the engine, until it is ended.
type task struct {
	id   engine.Task
	ctx  context.Context
	end  context.CancelFunc
	post func(engine.Event)
	next chan engine.Next
}

func (l *loop) begin(id engine.Task, work func(*task) error) {
	t := &task{id: id, post: l.post, next: make(chan engine.Next, 1)}
	t.ctx, t.end = context.WithCancel(l.ctx)
	l.tasks[id] = t
	l.workers.Go(func() {
		if err := work(t); err != nil && t.ctx.Err() == nil {
			l.post(engine.Failed{Task: id, Err: l.conf.Source.Conceal(err)})
		}
	})
}

// give posts an event, and waits until the engine asks for the next.
func (t *task) give(event engine.Event) (engine.Next, error) {
	t.post(event)
	select {
	case next := <-t.next:
		return next, nil
	case <-t.ctx.Done():
		return engine.Next{}, t.ctx.Err()
	}
}
