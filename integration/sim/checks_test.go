package sim_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// checks holds what must be true across the processes of a run.
type checks struct {
	// position is the one that a restart would find, and relied the last that a
	// process has loaded or been told is stored. A write that is reported as failed
	// may land and be torn by the next, which is as if it had not landed.
	position, relied cdc.Position
	// streamFrom is the entry at which the stream last began anew: the changes
	// before it are made up for by copies.
	streamFrom int
	// gaveUpDeletes says that the user has accepted the loss of some, and
	// heldDeletes that the deployment has been taken for another.
	gaveUpDeletes, heldDeletes bool
	// hadGap says that the input has passed one, and so may have missed renames.
	hadGap bool
	// tokens maps the event_id of a change to its token, and reached holds the
	// tokens of those that have reached the sink.
	tokens  map[string]cdc.Position
	reached map[cdc.Position]bool
}

func newChecks() checks {
	return checks{tokens: map[string]cdc.Position{}, reached: map[cdc.Position]bool{}}
}

func (c *checks) beganAt(entry int) { c.streamFrom = entry }

func (c *checks) stored(w *world, confirmed bool) {
	if stored := w.cache.load(); stored != nil {
		w.require(stored.Position >= c.relied || w.replayFrom != cdc.NoPosition || w.source.wasUndone(c.relied), "the stored position moved back from %s to %s", c.relied, stored.Position)
		c.position, c.heldDeletes = stored.Position, c.heldDeletes || len(stored.FormerUUIDs) > 0
	}
	if confirmed {
		c.relied = c.position
	}
}

func (c *checks) arrived(w *world, m *cdc.Message) {
	c.reached[c.tokens[m.EventID]] = true
	w.require(!bytes.Contains(m.Body, []byte(privateField)) || c.hadGap && bytes.Contains(m.Body, []byte(laterPrivate)), "an excluded field was sent: %s in %s", m.Body, m.Namespace)
}

// checkEnd requires that an input which ends by itself, with no error, has left nothing undone.
func (p *process) checkEnd() {
	w, stored := p.w, p.w.cache.load()
	w.require(len(p.watch.undelivered) == 0 && len(stored.AllJobs()) == 0 && stored.MissingDeletes.IsZero() && len(stored.FormerUUIDs) == 0,
		"the input ended with work left: %s", w.cache.entries["key"])
	w.require(p.opts.StopWhen == engine.Copied || !stored.Position.Timestamp().Before(p.began.Timestamp()), "the input ended at %s, before %s", stored.Position, p.began)
}

// settle stops the faults, and requires that the work then ends and is right.
func (w *world) settle() {
	w.calm = true
	ends := w.setup.stopWhen != engine.Never
	w.setup.stopWhen = engine.Never
	// Before 6.0 a new form of key shows only in the next change, or the next listing.
	if (ends || !w.setup.expandedEvents && w.setup.sharded) && w.process != nil {
		w.restart()
		w.runFor(15 * time.Second)
	}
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
	w.checkNoEntryIsOrphaned()
}

func (w *world) finished(last cdc.Position) bool {
	stored := w.cache.load()
	if stored == nil || stored.Position < last || w.frozen > 0 || w.accepting > 0 || w.replayFrom != cdc.NoPosition {
		return false
	}
	if p := w.process; p == nil || p.stopping || !p.saved || p.requests > 0 || len(p.tasks) > 1 && !w.setup.backfillFails || len(p.watch.undelivered) > 0 {
		return false
	}
	for _, c := range stored.Collections {
		if c.Sweep.Due() {
			return false
		}
	}
	full := stored.Keys.Status == checkpoint.Full
	if len(stored.FormerUUIDs) > 0 || stored.Keys.Relist && !full && !w.setup.backfillFails || stored.Keys.Oldest < stored.Keys.First.Piece {
		return false
	}
	for _, job := range stored.AllJobs() {
		if job.Filter == "" && job.Query == nil || !w.setup.backfillFails {
			return false
		}
	}
	return true
}

func (w *world) checkNoChangeIsLost() {
	scope := w.setup.options().Scope
	for i := w.checks.streamFrom; i < len(w.source.history); i++ {
		e := w.source.history[i].event
		// Those of a deployment that is not accepted yet are left to the sweep.
		held := e.operation == cdc.Delete || w.setup.editsFilter || e.zone != e.doc.zone
		due := e.operation.OnDocument() && scope.Captures(namespace(e.name)) && (!held || !w.checks.heldDeletes)
		w.require(!due || w.checks.reached[w.source.token(i)], "the %s of %+v in %s never arrived", e.operation, e.doc, e.name)
	}
}

// expected returns the rows of a collection as the source has them.
func (w *world) expected(name string) map[string]string {
	rows := map[string]string{}
	t := orEmpty(w.source.latest().tables[name])
	for _, d := range t.docs {
		if !w.source.matches(d) {
			continue
		}
		key, _ := extjson.AppendDocument(nil, w.source.key(d, t.sharded), extjson.Canonical)
		body, _ := extjson.AppendDocument(nil, w.source.bson(d, public), extjson.Relaxed)
		rows[string(key)] = string(body)
	}
	return rows
}

// replica returns the sink's rows of a collection, without any that may stay.
func (w *world) replica(name string) map[string]string {
	rows, want, mayStay := map[string]string{}, w.expected(name), w.rowsMayStay(name)
	for key, r := range w.sink.rows[name] {
		if _, exists := want[key]; exists || !mayStay {
			// arrived has judged the private field.
			rows[key] = strings.Replace(r.body, fmt.Sprintf(",%q:%q", privateField, laterPrivate), "", 1)
		}
	}
	return rows
}

func (w *world) checkReplica() {
	for _, name := range capturedNames {
		got, want := w.replica(name), w.expected(name)
		for _, key := range slices.Concat(slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want))) {
			w.require(got[key] == want[key], "the replica of %s has %q for %s, and the source %q", name, got[key], key, want[key])
		}
	}
}

// rowsMayStay reports whether the sink may hold rows that a collection lacks: only
// if on_drop keeps them, or the input has said that deletes are missing.
func (w *world) rowsMayStay(name string) bool {
	kept := w.source.latest().tables[name] == nil && w.setup.onDrop == engine.KeepRows
	reported := w.checks.gaveUpDeletes || !w.cache.load().MissingDeletes.IsZero()
	mayLose := w.cache.evicted || w.faults["frozen holder"] > 0 || w.setup.keyBytes < 1<<20
	w.require(!reported || mayLose, "deletes are reported missing, though no key was lost")
	return kept || reported
}

func (w *world) checkNoEntryIsOrphaned() {
	keys := w.cache.load().Keys
	for key := range w.cache.entries {
		var piece int64
		if _, err := fmt.Sscanf(key, "key_keys%d", &piece); err == nil {
			w.require(keys.Status != checkpoint.NoKeys && piece >= keys.Oldest, "the entry %s is left behind", key)
		}
	}
}

func (w *world) checkGoneIsForgotten() {
	scope := w.setup.options().Scope
	for ns, c := range w.cache.load().Collections {
		kept := scope.Lists(ns) || len(c.Jobs) > 0 || w.source.latest().tables[ns.Collection] != nil
		w.require(kept, "the checkpoint still has %s as %+v", ns, c)
	}
}
