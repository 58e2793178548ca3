package sim_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

// TestScripts runs testdata. Each "do" has one action a line, and is followed by
// the batches, warnings and errors that those lead to. -rewrite writes them anew.
//
//	set OPTION[=VALUE]...           for the next start; see setup.set
//	insert|update|replace|delete COLLECTION ID [VALUE [ZONE]]
//	move COLLECTION ID              changes the shard key from 0 to 1
//	drop COLLECTION, rename FROM TO, roll (the oplog)
//	rekey COLLECTION                shards or unshards it
//	start, crash, wait DURATION, request COLLECTION, evict, accept
//	lose                            the checkpoint, and not the keys
//	freeze [saving]                 the process, whose held batches [and checkpoint] land 2s later
//	restore                         the deployment to just before the stored position
//	pause STEP, resume STEP         see the constants of type step; STEP_reply holds its result
//	take BATCH, reject BATCH        answer a batch while "write" is paused
//	jobs, replica COLLECTION        print the stored jobs, or the sink's rows
//	settle                          runs the checks that end a random run
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		w := newWorld(defaultSetup(), nil)
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			var out strings.Builder
			w.trace = func(line string) {
				if !strings.HasPrefix(line, "info: ") {
					line, _, _ = strings.Cut(line, ". ")
					out.WriteString(line + "\n")
				}
			}
			for line := range strings.Lines(d.Input) {
				w.obey(t, strings.Fields(line))
			}
			w.runFor(500 * time.Millisecond)
			return out.String()
		})
	})
}

func (w *world) obey(t *testing.T, words []string) {
	words = append(words, "", "", "")
	number := func(i int) int {
		n, _ := strconv.Atoi(words[i])
		return n
	}
	switch verb, name := words[0], words[1]; verb {
	case "set":
		for _, option := range words[1 : len(words)-3] {
			w.setup.set(t, option)
		}
	case "insert", "update", "replace", "delete":
		w.source.write(cdc.Operation(verb), name, document{id: number(2), value: number(3), zone: number(4)}, number(4))
	case "move":
		w.source.write(cdc.Update, name, document{id: number(2)}, 1)
	case "drop", "rename":
		w.source.rename(name, words[2])
	case "rekey":
		w.source.rekey(name)
	case "request":
		w.process.request(1, name)
	case "evict":
		require.True(t, w.cache.evict())
	case "lose":
		delete(w.cache.entries, "key")
		w.checks.position = cdc.NoPosition
	case "freeze":
		w.freeze(name == "saving")
	case "restore":
		require.True(t, w.source.restore(w.checks.position))
		w.checks.streamFrom = len(w.source.history)
	case "accept":
		w.accept()
	case "roll":
		w.source.rollOplog()
	case "start":
		w.start()
	case "crash":
		w.crash()
	case "wait":
		d, err := time.ParseDuration(name)
		require.NoError(t, err)
		w.runFor(d)
	case "pause":
		w.paused[step(name)] = nil
	case "resume":
		for _, do := range w.paused[step(name)] {
			w.after(0, do)
		}
		delete(w.paused, step(name))
	case "take", "reject":
		at := slices.IndexFunc(w.sink.held, func(b *batch) bool { return b.number == number(1) })
		require.GreaterOrEqual(t, at, 0, "batch %s is not held", name)
		failed := map[int]error{}
		for i := range w.sink.held[at].Messages {
			if verb == "reject" {
				failed[i] = errInjected
			}
		}
		w.sink.write(w.sink.held[at], failed)
	case "jobs":
		for _, job := range w.cache.load().AllJobs() {
			w.tracef("job: %s %s (%s), %d done", job.Kind, job.Namespace.Collection, job.Reason, job.Done)
		}
	case "replica":
		var bodies []string
		for _, key := range slices.Sorted(maps.Keys(w.sink.rows[name])) {
			bodies = append(bodies, strings.ReplaceAll(w.sink.rows[name][key].body, `"`, ""))
		}
		w.tracef("replica of %s: %s", name, fmt.Sprint(bodies))
	case "settle":
		w.settle()
	default:
		require.Failf(t, "unknown action", "%q", verb)
	}
}

func (s *setup) set(t *testing.T, option string) {
	switch name, value, _ := strings.Cut(option, "="); name {
	case "ordering":
		s.ordering = engine.Ordering(value)
	case "stop_when":
		s.stopWhen = engine.StopWhen(value)
	case "on_drop":
		s.onDrop = engine.DropAction(value)
	case "interleaved":
		s.snapshotOrder = engine.Interleaved
	case "sharded":
		s.sharded = true
	case "before_6.0":
		s.expandedEvents = false
	case "remembered_keys":
		size, err := strconv.ParseInt(value, 10, 64)
		require.NoError(t, err)
		s.keyBytes = size
	case "lists_often":
		s.leastStale = 1
	case "no_exclusions":
		s.excludes = false
	case "patterns":
		s.patterns = true
	case "control_events":
		s.controlEvents = true
	case "filtered":
		s.filtered = true
	case "changed_at":
		s.changedAt = true
	case "known_keys":
		s.knownKeys = true
	case "backfills":
		s.backfills = true
	case "failing_backfill":
		s.backfills, s.backfillFails = true, true
	case "skips_repeats":
		s.sink = skipsRepeats
	default:
		require.Failf(t, "unknown option", "%q", option)
	}
}
