package input

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/request"
	"github.com/mongocdc/mongocdc/snapshot"
)

const (
	// mostUnanswered batches are in hand at once. It exceeds engine.MostRequests,
	// so that a refusal goes out while the others wait for a blocked output.
	mostUnanswered = 2 * engine.MostRequests
	// requestRetry is the wait for a connection, or for room among the pending.
	requestRetry = 250 * time.Millisecond
	// longestChildClose bounds the wait for a child that does not close.
	longestChildClose = 5 * time.Second
)

var errNotTaken = errors.New("the input has stopped, or lost its lease, before the request was stored: send it again")

// requests passes the messages of the child input to one loop's engine, and its
// answers back. The child is open only while that loop runs, and so within a term.
type requests struct {
	loop  *loop
	child *service.OwnedInput

	mu      sync.Mutex
	last    engine.Request
	waiting map[engine.Request]chan error
}

// startRequests opens the child, if there is one, and reads it until the loop ends.
func (l *loop) startRequests() error {
	if l.conf.Requests == nil {
		return nil
	}
	child, err := l.conf.Requests.Open()
	if err != nil {
		return fmt.Errorf("field requests: %w", err)
	}
	l.requests = &requests{loop: l, child: child, waiting: map[engine.Request]chan error{}}
	l.workers.Go(func() { l.requests.read(l.ctx) })
	return nil
}

func (r *requests) read(ctx context.Context) {
	defer r.close(ctx)
	var handlers sync.WaitGroup
	defer handlers.Wait()
	places := make(chan struct{}, mostUnanswered)
	for {
		places <- struct{}{} // each handler ends with ctx
		batch, ack, err := r.child.ReadBatch(ctx)
		if errors.Is(err, service.ErrEndOfInput) {
			r.loop.log.Info("The input of requests has ended, so no more are taken until the next start")
		}
		if err != nil {
			return
		}
		handlers.Go(func() {
			defer func() { <-places }()
			var rejection error
			for _, msg := range batch {
				rejection = errors.Join(rejection, r.handle(ctx, msg))
			}
			// Benthos drops an ack whose context has ended, and then waits for it.
			if err := ack(context.WithoutCancel(ctx), rejection); err != nil {
				r.loop.log.Warnf("Cannot acknowledge a request, so it may come again: %v", err)
			}
		})
	}
}

// close rejects what the child still holds, without which it would not close.
func (r *requests) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestChildClose)
	defer cancel()
	var closing sync.WaitGroup
	defer closing.Wait()
	closing.Go(func() {
		if err := r.child.Close(ctx); err != nil {
			r.loop.log.Warnf("The input of requests has not closed within %v", longestChildClose)
		}
	})
	for {
		_, ack, err := r.child.ReadBatch(ctx)
		if err != nil {
			return
		}
		_ = ack(ctx, errNotTaken) // fails only by that timeout
	}
}

// handle returns an error only if the message is to be rejected. A bad request is
// acked, since a file or a queue would bring it again for ever.
func (r *requests) handle(ctx context.Context, msg *service.Message) error {
	c, err := r.check(ctx, msg)
	if err == nil {
		err = r.ask(ctx, c)
	}
	if errors.Is(err, engine.ErrTooManyRequests) && reply(msg, http.StatusTooManyRequests, err) {
		return r.refused(msg, err)
	}
	if errors.Is(err, engine.ErrTooManyRequests) {
		// Nobody can be told to ask again.
		r.loop.log.Infof("A request to copy collection %q waits until fewer are pending", c.Namespace.Collection)
	}
	for errors.Is(err, engine.ErrTooManyRequests) {
		pause(ctx, requestRetry)
		err = r.ask(ctx, c)
	}
	switch {
	case err == nil:
		r.loop.log.Infof("Stored a request to copy collection %q", c.Namespace.Collection)
		reply(msg, http.StatusOK, nil)
		return nil
	case ctx.Err() != nil:
		return errNotTaken
	}
	reply(msg, http.StatusBadRequest, err)
	return r.refused(msg, err)
}

// refused logs a refusal. An http_server that takes no status from the reply would
// answer an ack with 200, so its POST is rejected instead, which it does not retry.
func (r *requests) refused(msg *service.Message, cause error) error {
	r.loop.metrics.errors.Incr(1, string(engine.RequestError))
	r.loop.log.Errorf("Refused a request: %v", cause)
	if _, posted := msg.MetaGet("http_server_verb"); posted && !r.loop.conf.Requests.SetsStatus {
		return cause
	}
	return nil
}

// reply reports whether the child can answer its sender.
func reply(to *service.Message, status int, cause error) bool {
	answer := struct {
		Stored bool   `json:"stored"`
		Error  string `json:"error,omitempty"`
	}{Stored: cause == nil}
	if cause != nil {
		answer.Error = cause.Error()
	}
	body, _ := json.Marshal(answer) // a bool and a string always encode
	msg := to.Copy()
	msg.SetBytes(append(body, '\n'))
	msg.MetaSetMut("status", strconv.Itoa(status))
	return msg.AddSyncResponse() == nil
}

// check reads a request, and has the server try its filter.
func (r *requests) check(ctx context.Context, msg *service.Message) (request.Copy, error) {
	body, err := msg.AsBytes()
	if err = errors.Join(msg.GetError(), err); err != nil {
		return request.Copy{}, fmt.Errorf("a processor of requests has failed: %w", err)
	}
	c, err := request.Parse(body, r.loop.conf.Source.Scope)
	if err != nil || c.Filter == nil {
		return c, err
	}
	// While the server cannot be asked, the engine reports why.
	for ; ctx.Err() == nil; pause(ctx, requestRetry) {
		if src := r.loop.source.current.Load(); src != nil {
			if judged, verdict := judgeFilter(ctx, src, c); judged {
				return c, src.Conceal(verdict)
			}
		}
	}
	return c, ctx.Err()
}

// judgeFilter gives no verdict during an outage.
func judgeFilter(ctx context.Context, src *mongodb.Source, c request.Copy) (judged bool, verdict error) {
	on := c.Namespace
	if on.Database == "" {
		// For a collection that does not exist, mongos may not read the query.
		all, err := src.List(ctx)
		i := slices.IndexFunc(all, func(coll *cdc.Collection) bool { return coll.Collection == on.Collection })
		if i < 0 {
			return err == nil, fmt.Errorf("collection %q does not exist", on.Collection)
		}
		on = all[i].Namespace
	}
	err := snapshot.CheckFilter(ctx, src, on, snapshot.Matching(c.Filter))
	if errors.Is(err, cdc.ErrFilterRefused) {
		return true, fmt.Errorf("cannot run the filter: %w", err)
	}
	return err == nil, nil
}

// ask waits for the engine's answer.
func (r *requests) ask(ctx context.Context, c request.Copy) error {
	answer := make(chan error, 1)
	r.mu.Lock()
	r.last++
	id := r.last
	r.waiting[id] = answer
	r.mu.Unlock()
	r.loop.post(engine.Requested{Request: id, Namespace: c.Namespace, Filter: c.Filter})
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// answer is called by the loop, and never waits.
func (r *requests) answer(a engine.Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.waiting[a.Request] <- a.Err
	delete(r.waiting, a.Request)
}
