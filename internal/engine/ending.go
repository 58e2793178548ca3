package engine

import (
	"errors"
	"fmt"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// ending is the state of stop_when.
type ending struct {
	// startedAt is the cluster time of the first connection.
	startedAt cdc.Time
	dropped   int
	// partial says why the result falls short, once the input has ended by itself.
	partial error
}

// workIsAccepted reports whether stop_when is met once all that has been accepted
// is delivered. The stream then gives no more.
func (e *Engine) workIsAccepted() bool {
	if e.opts.StopWhen == Never || e.link.status != open || len(e.jobs.failures) > 0 || len(e.stream.unexplained) > 0 {
		return false
	}
	// A job that runs each night must leave its memory whole for the next.
	keys := e.emitted.Keys
	checks := e.sweep.status != notDue || e.check.status != notDue || keys.Relist && keys.Status != checkpoint.Full || e.memory.relisting()
	return (!checks || e.holdsDeletes()) && (e.opts.StopWhen == Copied || e.reached(e.ending.startedAt))
}

func (e *Engine) endIfDone() {
	stored := !e.saving.unsaved && e.saving.status == notSaving
	if !e.workIsAccepted() || e.outgoing.delivered < e.mark() || e.memory.status != resting {
		return
	}
	if e.saving.failed && e.due(e.saving.lastAt.Add(saveRetry)) {
		// Only this write is left, so its retry does not wait for checkpoint_interval.
		e.saving.failed = false
	}
	e.saving.urgent = true
	if !stored {
		return
	}
	var faults []error
	for _, doubt := range Doubts(e.emitted) {
		if doubt.Kind != RememberedKeysError {
			faults = append(faults, errors.New(doubt.Text))
		}
	}
	for _, name := range e.opts.Scope.Names {
		ns := cdc.Namespace{Database: e.opts.Scope.Database, Collection: name}
		if e.opts.StopWhen == Copied && e.emitted.Collections[ns].Status == checkpoint.Awaited {
			faults = append(faults, fmt.Errorf("collection %q does not exist, so it is not copied", name))
		}
	}
	if e.ending.dropped > 0 {
		faults = append(faults, fmt.Errorf("%d rejected messages were dropped", e.ending.dropped))
	}
	if len(faults) == 0 {
		e.logf(Info, "The input ends, as stop_when: %s asks. The checkpoint is stored", e.opts.StopWhen)
	}
	e.giveUp(errors.Join(faults...))
}

// giveUp ends an input that has a stop_when, for a reason that no retry changes.
func (e *Engine) giveUp(partial error) {
	if e.opts.StopWhen != Never {
		e.ending.partial, e.stopping = partial, true
		e.endTasks()
	}
}
