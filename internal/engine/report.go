package engine

import (
	"fmt"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/ordering"
)

const (
	// A wait is logged once it has lasted longWait, or shortWait if it is for an
	// ack and a limit is reached, and then once in waitsEvery.
	shortWait  = 5 * time.Second
	longWait   = 20 * time.Second
	waitsEvery = 30 * time.Second
	// repeatEvery paces the lines on doubts.
	repeatEvery = time.Minute
	// rejectionsEvery paces the lines on messages that are sent again.
	rejectionsEvery = 10 * time.Second
)

// reports is the state of the gauges and the log.
type reports struct {
	nextAt time.Time
	// asOf is a time before which every change is delivered. It is later than that
	// of the acked position only while the server is known to be idle.
	asOf time.Time
	// watched lists the keys of meters, in the order in which the jobs began.
	meters  map[checkpoint.JobID]*meter
	watched []checkpoint.JobID

	holds, rejections, acks, source, doubts pace
	// doubted is how many doubts there were, so that a new one is logged at once.
	doubted int
}

func newReports(now time.Time) reports {
	return reports{nextAt: now, meters: map[checkpoint.JobID]*meter{}}
}

// pace keeps a line from flooding the log.
type pace struct{ last time.Time }

func (p *pace) allows(now time.Time, every time.Duration) bool {
	if now.Sub(p.last) < every {
		return false
	}
	p.last = now
	return true
}

// allowsWait is allows for a wait: each new one is logged.
func (p *pace) allowsWait(now, since time.Time) bool {
	if p.last.Before(since) {
		p.last = time.Time{}
	}
	return p.allows(now, waitsEvery)
}

func (e *Engine) report() {
	r := &e.reports
	if !e.due(r.nextAt) {
		return
	}
	r.nextAt = e.now.Add(time.Second)
	e.due(r.nextAt)

	health := ShowHealth{MessagesInFlight: e.delivery.queue.InFlight(), BytesInFlight: e.delivery.size}
	if e.acked.Position != cdc.NoPosition {
		health.Lag = max(0, min(e.now.Sub(e.acked.Position.Time()), e.now.Sub(r.asOf)))
	}
	e.command(health)
	e.reportProgress()
	e.reportDoubts()
	e.reportSilentCache()
	e.reportSilentOutput()
	e.reportSilentSource()
}

func (e *Engine) reportSilentOutput() {
	d := &e.delivery
	var limit string
	least := shortWait
	switch {
	case d.wait == ordering.Barrier:
		limit = "a control event must be acknowledged alone, after all earlier messages"
	case d.wait == ordering.Held:
		limit = fmt.Sprintf("ordering: %s holds a change until the last one of its document is acknowledged", e.opts.Ordering)
	case e.waitsForGap():
		limit = "ordering: strict holds the changes after a gap until all before it is acknowledged"
	case d.wait == ordering.Full:
		limit = "checkpoint_limit allows no more messages in flight"
	case e.bufferIsFull():
		limit = "buffer_bytes allows no more data to be read"
	default:
		limit, least = fmt.Sprintf("%d messages are in flight", d.queue.InFlight()), max(shortWait, longWait-d.searched)
	}
	silence := e.now.Sub(d.silentSince)
	if d.queue.InFlight() > 0 && silence >= least && e.reports.acks.allowsWait(e.now, d.silentSince) {
		e.logf(Warn, "Nothing has been acknowledged for %v, and %s. The output is down or slow; if it waits for a full batch, give its batching a period",
			silence.Round(time.Second), limit)
	}
}

// reportSilentSource names a read from MongoDB that keeps everything waiting.
func (e *Engine) reportSilentSource() {
	if what, since, waits := e.awaited(); waits && e.now.Sub(since) >= longWait && e.reports.source.allowsWait(e.now, since) {
		e.logf(Warn, "Nothing is delivered: MongoDB has been busy for %v with %s", e.now.Sub(since).Round(time.Second), what)
	}
}

func (e *Engine) awaited() (what string, since time.Time, waits bool) {
	t := &e.turn
	switch {
	case e.link.status == opening:
		return "opening the change stream", e.link.openedAt, true
	case e.link.status != open || len(e.outgoing.queue) > 0:
	case t.owner == jobsTurn && len(t.cursors) > 0:
		return fmt.Sprintf("a read for the copy of collection %q", e.name(t.cursors[0].job.id.Namespace)), t.askedAt, true
	case t.owner == jobsTurn:
		return "a check of keys", t.askedAt, true
	case e.copiesGoFirst() && len(e.jobs.active) > 0:
		j := e.jobs.active[0]
		return fmt.Sprintf("cutting collection %q into ranges", e.name(j.id.Namespace)), j.describedAt, true
	case !e.copiesGoFirst() && e.stream.next == nil:
		return "the change stream's next changes, or their documents", e.stream.askedAt.Add(e.opts.PollTime - e.stream.searched), true
	}
	return "", time.Time{}, false
}

func (e *Engine) reportRejection(m *cdc.Message, cause error) {
	what := "the " + m.Operation + " event"
	if m.Key != "" {
		what = fmt.Sprintf("the %s of document %.1000s in collection %q", m.Operation, m.Key, e.name(m.Namespace))
	}
	e.command(CountError{RejectedError})
	if !e.opts.ReplayNacks {
		e.ending.dropped++
		e.command(CountError{DroppedError})
		e.logf(Error, "Dropped a rejected message, because auto_replay_nacks is false: %s: %v", what, cause)
	} else if e.reports.rejections.allows(e.now, rejectionsEvery) {
		e.logf(Error, "The output rejected %s: %v. It is sent again until it is accepted, and the checkpoint waits for it", what, cause)
	}
}

func (e *Engine) reportSilentCache() {
	if m := &e.memory; m.busy && e.now.Sub(m.lastAt) >= longWait && m.slow.allowsWait(e.now, m.lastAt) {
		e.logf(Warn, "New documents wait until their keys are stored, and the cache has been busy with that for %v", e.now.Sub(m.lastAt).Round(time.Second))
	}
	if m := &e.memory; m.status != resting && e.workIsAccepted() && e.now.Sub(m.tendedAt) >= longWait && m.slow.allowsWait(e.now, m.tendedAt) {
		e.logf(Warn, "The input ends once the remembered keys are checked and trimmed, and the cache has been busy with that for %v", e.now.Sub(m.tendedAt).Round(time.Second))
	}
	if s := &e.saving; s.status == savingNow && e.now.Sub(s.lastAt) >= longWait && s.slow.allowsWait(e.now, s.lastAt) {
		e.logf(Warn, "The cache has been busy for %v with a write of the checkpoint", e.now.Sub(s.lastAt).Round(time.Second))
	}
}
