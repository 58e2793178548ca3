package sim_test

import (
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// watch checks each command of one process against what the model has seen.
type watch struct {
	undelivered map[*cdc.Message]emitted
	// bytes is the size of the undelivered messages.
	bytes      int
	inFlight   int
	controlOut bool
	scans      map[engine.Task]int // their page sizes
	reads      map[read]bool
	// saved holds the collections as the store has been told of them.
	saved map[cdc.Namespace]checkpoint.Collection
	// heardAt is when a message was last delivered, or the input was idle, or it logged.
	heardAt time.Time
	logged  bool
}

// emitted is where a message came from.
type emitted struct {
	size int
	// position is that of a change's event. A read has origin and id.
	position cdc.Position
	origin   *cdc.Origin
	id       int
}

// read names a document within a copy.
type read struct {
	namespace     cdc.Namespace
	key, backfill string
	started       cdc.Time
}

func newWatch(w *world) watch {
	return watch{
		undelivered: map[*cdc.Message]emitted{}, scans: map[engine.Task]int{}, reads: map[read]bool{},
		saved: map[cdc.Namespace]checkpoint.Collection{}, heardAt: w.now,
	}
}

func (a *watch) encoded(p *process, content cdc.Content, messages []cdc.Message, size int) {
	for i := range messages {
		e := emitted{size: size / len(messages)}
		if len(content.Changes) > 0 {
			e.position = content.Changes[i].Position()
			p.w.checks.tokens[messages[i].EventID] = e.position
		} else if len(content.Reads) > 0 {
			// Two copies that begin at one cluster time look alike, and the first has sent this.
			if r := (read{messages[i].Namespace, messages[i].Key, content.Origin.Backfill, content.Origin.Started}); !a.reads[r] {
				a.reads[r], e.origin, e.id = true, content.Origin, idOf(content.Reads[i])
			}
		}
		a.undelivered[&messages[i]] = e
		a.bytes += e.size
	}
	// One message may overshoot a run, and one run may pass alone.
	const oneMessage = 1024
	budget := p.opts.Budget
	p.w.require(a.bytes <= max(budget.Messages, budget.Run)+oneMessage, "%d bytes are undelivered, with a budget of %d", a.bytes, budget.Messages)
}

func (a *watch) acked(c engine.Send, results []cdc.Result) {
	a.inFlight -= len(c.Messages)
	a.controlOut = false
	if results != nil {
		return
	}
	for _, m := range c.Messages {
		a.bytes -= a.undelivered[m].size
		delete(a.undelivered, m)
	}
	a.heardAt, a.logged = time.Time{}, false
}

func (a *watch) command(p *process, command engine.Command) {
	w := p.w
	switch c := command.(type) {
	case engine.Send:
		a.inFlight += len(c.Messages)
		w.require(a.inFlight <= p.opts.Limit, "%d messages are in flight, with a limit of %d", a.inFlight, p.opts.Limit)
		isControl := c.Messages[0].Key == ""
		w.require(!a.controlOut && (!isControl || a.inFlight == 1), "a control event is not alone")
		a.controlOut = isControl
	case engine.Scan:
		a.scans[c.Task] = c.PageBytes
		sum := 0
		for _, size := range a.scans {
			sum += size
		}
		w.require(len(a.scans) <= p.opts.Budget.Cursors && sum <= p.opts.Budget.CopyPages, "%d cursors read %d bytes ahead", len(a.scans), sum)
	case engine.End:
		delete(a.scans, c.Task)
	case engine.Save:
		a.checkSave(w, c.Update)
	case engine.Log, engine.Disconnected:
		a.logged = true
	case engine.ShowHealth:
		a.checkVoice(p, c)
	}
}

// checkSave requires that a restart from this checkpoint sends each undelivered message again.
func (a *watch) checkSave(w *world, u checkpoint.Update) {
	for m, e := range a.undelivered {
		w.require(e.position == cdc.NoPosition || u.Head.Position < e.position, "the position %s is stored before %s is acked", u.Head.Position, describe([]*cdc.Message{m}))
		c, changed := u.Collections[m.Namespace]
		if e.origin == nil || !changed || c == nil || w.source.copiesAgain(e.origin, u.Head.Position) {
			continue
		}
		if c.Sweep.Reason == cdc.Rekeyed && !u.Head.Keys.Whole() {
			// A copy takes the place of that sweep, and may begin at the same time as the last.
			continue
		}
		same := func(j checkpoint.Job) bool {
			return j.Label() == e.origin.Backfill && j.Started == e.origin.Started && j.UUID == e.origin.Collection.UUID
		}
		at := slices.IndexFunc(c.Jobs, same)
		passed := at >= 0 && !slices.ContainsFunc(c.Jobs[at].Ranges, func(r cdc.Range) bool { return covers(r, e.id) })
		finished := at < 0 && slices.ContainsFunc(a.saved[m.Namespace].Jobs, same) &&
			!slices.ContainsFunc(c.Jobs, func(j checkpoint.Job) bool { return j.Label() == e.origin.Backfill })
		w.require(!passed && !finished || w.source.insertsAgain(e.origin, e.id, u.Head.Position), "the checkpoint has passed %s before it is acked", describe([]*cdc.Message{m}))
	}
	for ns, c := range u.Collections {
		delete(a.saved, ns)
		if c != nil {
			a.saved[ns] = *c
		}
	}
}

// checkVoice requires that no stall is silent: while a change waits and nothing is
// delivered, the lag shows it, and within 30 seconds the log says something.
func (a *watch) checkVoice(p *process, health engine.ShowHealth) {
	w := p.w
	waiting := slices.IndexFunc(w.source.history[w.checks.streamFrom:], func(v version) bool {
		return v.event.operation.OnDocument() && p.opts.Scope.Captures(namespace(v.event.name)) && v.time.After(w.checks.position.Timestamp())
	})
	if a.heardAt.IsZero() || waiting < 0 || len(a.undelivered) == 0 && health.Lag < 12*time.Second {
		a.heardAt, a.logged = w.now, false
	}
	w.require(a.logged || w.now.Sub(a.heardAt) <= 30*time.Second, "nothing has been delivered for %v, and the log says nothing", w.now.Sub(a.heardAt))
	for _, e := range a.undelivered {
		if e.position != cdc.NoPosition && w.checks.position != cdc.NoPosition {
			w.require(health.Lag >= w.now.Sub(e.position.Time()), "the lag is %v while a change of %v is undelivered", health.Lag, e.position.Time())
		}
	}
}
