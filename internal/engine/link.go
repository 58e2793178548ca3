package engine

import (
	"errors"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

var reconnect = backOff{first: 50 * time.Millisecond, longest: 5 * time.Second}

// link is the connection to MongoDB. Every task lives within one.
type link struct {
	status linkStatus
	// task is the Open, which goes on to give the stream's pages.
	task Task
	// failures counts those since a page last moved the state.
	failures int
	retryAt  time.Time
	openedAt time.Time
	// lost is set from when the position is found lost until the gap is passed.
	lost *cdc.LostError

	// lastChange is the time of the last change that was accepted.
	lastChange cdc.Time

	// start is how the engine began. It is nil once the state has been fitted to
	// the configuration, which takes the first connection.
	start *start
}

type linkStatus uint8

const (
	closed linkStatus = iota
	opening
	// storing: nothing is read until a checkpoint is stored, so that a crash
	// cannot turn what was sent into a second fresh start.
	storing
	open
)

func newLink(stored *checkpoint.Checkpoint, state *checkpoint.State, onGap GapAction) link {
	l := link{start: startOf(stored), lastChange: state.LastEvent.Time}
	// A late message may be of a change that was undone, which no replay makes up for.
	if onGap == Repair && state.Position.Timestamp().Before(state.RestoredAt) {
		l.lost = &cdc.LostError{Position: state.Position, OtherHistory: "it was restored after the position of the replay"}
	}
	return l
}

func (e *Engine) connect() {
	l := &e.link
	if l.status == storing && e.saving.everSaved {
		l.status = open
		e.command(Connected{})
		e.beginStream()
	}
	if l.status != closed || !e.due(l.retryAt) {
		return
	}
	c := Open{After: e.emitted.Position, Review: l.start != nil, PageBytes: e.opts.Budget.StreamPage, SliceBytes: e.opts.Budget.Slices}
	switch {
	case l.lost != nil:
		if err := e.opts.RefuseGap(e.emitted, l.lost, e.now); err != nil {
			e.disconnect(LostPositionError, err)
			e.giveUp(err)
			return
		}
		c.After = cdc.NoPosition
	case c.After == cdc.NoPosition:
		c.At = e.opts.StartAt
	default:
		c.LastChange, c.Shards = l.lastChange, e.emitted.Shards
	}
	if c.Review {
		c.Backfills = e.opts.UnfinishedBackfills(e.emitted)
	}
	l.status, l.task, l.openedAt = opening, e.newTask(), e.now
	c.Task = l.task
	e.command(c)
}

func (e *Engine) onOpened(o Opened) {
	l := &e.link
	if o.Task != l.task {
		return
	}
	for _, warning := range o.Warnings {
		e.logf(Warn, "%s", warning)
	}
	e.stream = newStream(o.SeenAt)
	e.stream.newcomers = e.newcomers(o.Collections)
	if l.start != nil {
		e.fit(l.start, o)
		l.start, e.ending.startedAt = nil, o.SeenAt
	}
	if l.lost != nil {
		e.passGap(o)
		l.lost, l.lastChange = nil, cdc.Time{}
	}
	if !slices.Equal(o.Shards, e.emitted.Shards) {
		e.edit(checkpoint.SetShards{Shards: o.Shards})
	}
	e.meetListed(o)
	e.queueJobs()
	l.status = storing
}

// onLinkFailed leaves a running stream's error in the place of its next page. A
// job that has the turn, or that goes before the stream, does not need it.
func (e *Engine) onLinkFailed(err error) {
	if e.link.status == open {
		e.stream.next = &StreamPage{Page: cdc.Page{Err: err}}
		return
	}
	e.linkFailed(ConnectError, err)
}

func (e *Engine) linkFailed(kind ErrorKind, err error) {
	l := &e.link
	lost, isLost := errors.AsType[*cdc.LostError](err)
	if !isLost || e.emitted.Position == cdc.NoPosition || l.lost != nil {
		e.disconnect(kind, err)
		if errors.Is(err, cdc.ErrFilterRefused) {
			e.giveUp(err)
		}
		return
	}
	// The stream may have read past our position, which is then lost as well.
	l.lost = lost
	e.endTasks()
	e.due(e.now.Add(time.Nanosecond))
}

func (e *Engine) disconnect(kind ErrorKind, err error) {
	l := &e.link
	e.endTasks()
	l.failures++
	l.retryAt = e.now.Add(reconnect.after(l.failures))
	e.due(l.retryAt)
	e.command(CountError{kind})
	e.command(Disconnected{Err: err})
}

// endTasks closes the link. What has been accepted goes on to the output.
func (e *Engine) endTasks() {
	e.link.status = closed
	e.end(&e.link.task)
	for _, c := range e.turn.cursors {
		e.end(&c.task)
	}
	for _, j := range e.jobs.active {
		e.end(&j.task)
	}
	e.end(&e.check.task)
	e.end(&e.sweep.task)
	e.endUpkeep()
	e.turn, e.jobs.active = turn{}, nil
}
