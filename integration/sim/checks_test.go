package sim_test

import (
	"bytes"
	"maps"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// checks holds what must be true across the processes of a run.
type checks struct {
	// position is the last that was stored.
	position cdc.Position
	// streamFrom is the entry at which the stream last began anew: the changes
	// before it are made up for by copies.
	streamFrom int
	gaps       int
	// tokens maps the event_id of a change to its token, and reached holds the
	// tokens of those that have reached the sink.
	tokens  map[string]cdc.Position
	reached map[cdc.Position]bool
}

func newChecks() checks {
	return checks{tokens: map[string]cdc.Position{}, reached: map[cdc.Position]bool{}}
}

func (c *checks) beganAt(entry int) { c.streamFrom = entry }

func (c *checks) stored(w *world) {
	if stored := w.cache.load(); stored != nil {
		w.require(stored.Position >= c.position, "the stored position moved back from %s to %s", c.position, stored.Position)
		c.position = stored.Position
	}
}

func (c *checks) arrived(w *world, m *cdc.Message) {
	c.reached[c.tokens[m.EventID]] = true
	w.require(!bytes.Contains(m.Body, []byte(privateField)), "an excluded field was sent: %s in %s", m.Body, m.Namespace)
}

// settle stops the faults, and requires that the work then ends and is right.
func (w *world) settle() {
	w.calm = true
	last := w.source.token(len(w.source.history) - 1)
	for waited := time.Duration(0); !w.finished(last); waited += 5 * time.Second {
		w.require(waited < 10*time.Minute, "the work does not end: the checkpoint is %s", w.cache.entries["key"])
		w.runFor(5 * time.Second)
	}
	sent := w.sink.sent
	w.runFor(5 * time.Second)
	if !w.setup.backfillFails {
		w.require(w.sink.sent == sent, "batches still go out when all is done")
		w.require(len(w.process.tasks) == 1, "%d tasks run beside the stream", len(w.process.tasks)-1)
	}
	w.checkNoChangeIsLost()
	w.checkReplica()
	w.checkGoneIsForgotten()
}

func (w *world) finished(last cdc.Position) bool {
	stored := w.cache.load()
	if stored == nil || stored.Position < last || w.process == nil || w.process.stopping || len(w.process.watch.undelivered) > 0 {
		return false
	}
	for _, job := range stored.AllJobs() {
		if job.Filter == "" || !w.setup.backfillFails {
			return false
		}
	}
	return true
}

func (w *world) checkNoChangeIsLost() {
	scope := w.setup.options().Scope
	for i := w.checks.streamFrom; i < len(w.source.history); i++ {
		e := w.source.history[i].event
		due := e.operation.OnDocument() && scope.Captures(namespace(e.name))
		w.require(!due || w.checks.reached[w.source.token(i)], "the %s of %+v in %s never arrived", e.operation, e.doc, e.name)
	}
}

// expected returns the rows of a collection as the source has them.
func (w *world) expected(name string) map[string]string {
	rows := map[string]string{}
	for _, d := range orEmpty(w.source.latest().tables[name]).docs {
		key, _ := extjson.AppendDocument(nil, w.source.key(d), extjson.Canonical)
		body, _ := extjson.AppendDocument(nil, w.source.bson(d, false), extjson.Relaxed)
		rows[string(key)] = string(body)
	}
	return rows
}

// replica returns the sink's rows of a collection, without those that the manual
// says may stay.
func (w *world) replica(name string) map[string]string {
	rows, want := map[string]string{}, w.expected(name)
	for key, r := range w.sink.rows[name] {
		if _, exists := want[key]; exists || !w.mayStay(name, parse(key)) {
			rows[key] = r.body
		}
	}
	return rows
}

func (w *world) checkReplica() {
	for _, name := range capturedNames {
		got, want := w.replica(name), w.expected(name)
		w.require(maps.Equal(got, want), "the replica of %s differs:\n got %v\nwant %v", name, got, want)
	}
}

// mayStay reports whether a row is one that no message names: it went in a gap
// without known_keys, or was in a collection that was dropped or replaced.
func (w *world) mayStay(name string, key cdc.Document) bool {
	if w.setup.sink == followsControlEvents && !w.setup.changedAt {
		return false
	}
	if w.checks.gaps > 0 && !w.setup.knownKeys {
		return true
	}
	left := map[cdc.UUID]bool{}
	for i, v := range w.source.history[1:] {
		if before := w.source.history[i].tables[name]; before != nil && orEmpty(v.tables[name]).uuid != before.uuid {
			left[before.uuid] = true
		}
	}
	return slices.ContainsFunc(w.source.history, func(v version) bool {
		return v.event.operation.OnDocument() && left[v.event.table.uuid] && slices.Equal(w.source.key(v.event.doc), key)
	})
}

func (w *world) checkGoneIsForgotten() {
	scope := w.setup.options().Scope
	for ns, c := range w.cache.load().Collections {
		kept := scope.Lists(ns) || len(c.Jobs) > 0 || w.source.latest().tables[ns.Collection] != nil
		w.require(kept, "the checkpoint still has %s as %+v", ns, c)
	}
}
