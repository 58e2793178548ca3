// Package engine makes every decision of the mongodb_cdc input: when to connect,
// whose turn it is, what a gap leads to, which messages go out, what is stored
// and what is reported.
//
// It has no goroutine, channel or clock, and does no I/O. Its caller passes in
// each Event with Step, and carries out the Commands that Ready returns. The same
// events at the same times always give the same commands.
//
// Data passes through it in one order:
//
//	stream.go, turns.go  accept a page, and so fix its place in the output
//	emit.go              has it encoded, within the budget
//	remember.go          has its new keys stored
//	delivery.go          sends its messages and takes their acks
//	save.go              stores the edits that the acks have released
package engine

import (
	"fmt"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Engine is the input's state machine. It is not safe for concurrent use.
type Engine struct {
	opts Options

	// emitted has the edits of all that is accepted, and acked those of all that
	// is delivered. A reconnect goes on from emitted, so it repeats nothing; a
	// restart goes on from acked.
	emitted, acked *checkpoint.State

	link   link
	stream stream
	jobs   jobs
	turn   turn
	memory memory
	// sweep checks the remembered keys, and check those of known_keys.
	sweep, check keyCheck
	requests     requests
	ending       ending
	outgoing     outgoing
	delivery     delivery
	saving       saving
	reports      reports

	now      time.Time
	wake     time.Time
	commands []Command
	lastTask Task
	stopping bool
}

// New returns an engine that goes on from a stored checkpoint, which is nil on a
// fresh start. The checkpoint must have passed Options.Admit.
func New(now time.Time, opts Options, stored *checkpoint.Checkpoint) *Engine {
	state := checkpoint.NewState()
	if stored != nil {
		state = &stored.State
	}
	return &Engine{
		opts: opts, now: now,
		emitted: state.Clone(), acked: state.Clone(),
		link:     newLink(stored, state, opts.OnGap),
		jobs:     newJobs(),
		memory:   newMemory(state.Keys),
		delivery: newDelivery(opts),
		saving:   newSaving(now),
		reports:  newReports(now),
	}
}

// Step takes an event. One from a task that has been ended is dropped.
func (e *Engine) Step(now time.Time, event Event) {
	e.now = now
	switch ev := event.(type) {
	case Opened:
		e.onOpened(ev)
	case StreamPage:
		e.onStreamPage(ev)
	case Described:
		e.onDescribed(ev)
	case ScanPage:
		e.onScanPage(ev)
	case KeysListed:
		e.onKeysListed(ev)
	case KeysChecked:
		e.onKeysChecked(ev)
	case SourceKeysListed:
		e.onSourceKeysListed(ev)
	case KeysTended:
		e.onKeysTended(ev)
	case Remembered:
		e.onRemembered(ev)
	case Requested:
		e.requests.arrived = append(e.requests.arrived, ev)
	case Failed:
		e.onFailed(ev)
	case Encoded:
		e.onEncoded(ev)
	case Wanted:
		e.delivery.wanted = true
	case Acked:
		e.onAcked(ev)
	case Saved:
		e.onSaved(ev)
	case Stop:
		e.stopping = true
		e.saving.unsaved = e.saving.unsaved || ev.Rewrite && e.saving.everSaved
		e.endTasks()
	case Tick:
	}
}

// Ready returns the commands that are due, in order. Unless an event comes
// first, a Tick is due at wake.
func (e *Engine) Ready() (commands []Command, wake time.Time) {
	e.wake = e.now.Add(time.Hour)
	if !e.stopping {
		e.connect()
		e.send()
		for more := true; more; {
			more = e.emit() || e.takeRequest() || e.takeTurns() || e.flushEdits()
		}
		e.remember()
		e.endIfDone()
		e.report()
	}
	e.save()
	commands, e.commands = e.commands, nil
	return commands, e.wake
}

// due reports whether a time has come, and otherwise asks for a Tick then.
func (e *Engine) due(at time.Time) bool {
	if e.now.Before(at) && at.Before(e.wake) {
		e.wake = at
	}
	return !e.now.Before(at)
}

func (e *Engine) command(c Command) { e.commands = append(e.commands, c) }

func (e *Engine) logf(level Level, format string, args ...any) {
	e.command(Log{Level: level, Text: fmt.Sprintf(format, args...)})
}

// name returns a collection's name for the log, with its database if there may be several.
func (e *Engine) name(ns cdc.Namespace) string {
	if len(e.opts.Scope.Databases.Texts) > 0 && ns.Database != "" {
		return ns.String()
	}
	return ns.Collection
}

func (e *Engine) newTask() Task {
	e.lastTask++
	return e.lastTask
}

// end ends a task, if there is one, so that its later events match nothing.
func (e *Engine) end(task *Task) {
	if *task != noTask {
		e.command(End{Task: *task})
		*task = noTask
	}
}

func (e *Engine) onFailed(f Failed) {
	if f.Task == e.link.task {
		e.onLinkFailed(f.Err)
	} else if c := e.turn.cursor(f.Task); c != nil {
		e.onScanFailed(c, f.Err)
	} else if j := e.jobs.describing(f.Task); j != nil {
		e.copyFailed(j, f.Err)
	} else if k := e.checkOf(f.Task); k != nil {
		e.checkFailed(k, f.Err)
	} else if f.Task == e.memory.task {
		e.upkeepFailed(f.Err)
	}
}

// backOff is a wait that doubles with each failure in a row.
type backOff struct{ first, longest time.Duration }

func (b backOff) after(failures int) time.Duration {
	const mostDoublings = 20
	return min(b.first<<min(failures-1, mostDoublings), b.longest)
}
