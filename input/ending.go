package input

import (
	"cmp"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/ending"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// result follows what an input with a stop_when has given, over all its loops.
type result struct {
	stopWhen engine.StopWhen
	log      *service.Logger
	all      *ending.Results
	end      func(cause error)
	// lost is why some changes will never be delivered. An engine knows only of
	// its own, and a new one begins with each term. The running loop writes it.
	lost error
}

func newResult(opts *engine.Options, resources *service.Resources) *result {
	r := &result{stopWhen: opts.StopWhen, log: resources.Logger(), all: ending.Of(resources)}
	if r.stopWhen != engine.Never {
		r.end = r.all.Begin("the input with " + opts.Checkpoint)
	}
	return r
}

func (r *result) warnIfUnwatched() {
	if r.stopWhen != engine.Never && !r.all.Watched() {
		r.log.Warn("This program exits with 0 even if the result of stop_when is partial, which only the log then shows: have its main call commands.RunCLI")
	}
}

func (r *result) note(command engine.Command) {
	switch c := command.(type) {
	case engine.CountGap:
		if c.Action == engine.Reset {
			r.lost = errors.New("changes that had left the oplog were skipped, as on_unresumable_position: reset asks")
		}
	case engine.CountError:
		if c.Kind == engine.DroppedError {
			r.lost = errors.New("rejected messages were dropped")
		}
	}
}

// finish takes the verdict of an engine that has ended by itself.
func (r *result) finish(verdict error) {
	cause := cmp.Or(verdict, r.lost)
	if cause != nil {
		r.log.Errorf("The input ends with a partial result: %v", cause)
	}
	r.end(cause)
}

// interrupt follows a stop that came first.
func (r *result) interrupt() {
	if r.stopWhen != engine.Never {
		r.log.Errorf("The input was stopped before stop_when: %s was met, so its result is partial. The next run goes on from the checkpoint", r.stopWhen)
	}
}
