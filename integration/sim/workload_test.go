package sim_test

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// workload is the application and the operator. It has random numbers of its own,
// so that one seed gives the same writes whatever the pipeline does.
type workload struct {
	w      *world
	random *rand.Rand
	values int
}

func (l *workload) document() document {
	l.values++
	d := document{id: l.random.IntN(l.w.setup.ids), value: l.values % 4}
	if l.w.setup.sharded {
		d.zone = l.random.IntN(2)
	}
	return d
}

func (l *workload) fill() {
	for _, name := range l.w.setup.mix.names {
		for range 1 + l.random.IntN(l.w.setup.ids) {
			d := l.document()
			l.w.source.write(cdc.Insert, name, d, d.zone)
		}
	}
}

func (l *workload) write() {
	name, d := oneOf(l.random, l.w.setup.mix.names...), l.document()
	operation, zone := oneOf(l.random, cdc.Insert, cdc.Insert, cdc.Update, cdc.Update, cdc.Update, cdc.Replace, cdc.Delete), d.zone
	if operation == cdc.Update && l.w.setup.sharded && l.random.IntN(3) == 0 {
		zone = 1 - zone
		l.count("change of shard key")
	}
	l.w.tracef("write: %s %s %+v zone %d", operation, name, d, zone)
	l.w.source.write(operation, name, d, zone)
}

func (l *workload) count(fault string) { l.w.faults[fault]++ }

// act does one thing. Most are writes, and the others are faults.
func (l *workload) act() {
	w, src, mix := l.w, l.w.source, l.w.setup.mix
	roll := l.random.IntN(100)
	within := func(percent int) bool {
		roll -= percent
		return roll < 0
	}
	switch {
	case within(mix.gaps):
		l.count("gap")
		w.tracef("write: the oplog rolls")
		src.rollOplog()
	case within(mix.renames):
		from, to := oneOf(l.random, mix.names...), oneOf(l.random, append([]string{""}, mix.names...)...)
		l.count("drop or rename")
		w.tracef("write: rename %s to %q", from, to)
		src.rename(from, to)
	case within(mix.shutdowns):
		l.count("shutdown")
		if w.process != nil {
			w.process.stop()
		}
	case w.setup.sharded && within(mix.rekeys):
		name := oneOf(l.random, mix.names...)
		l.count("change of key form")
		w.tracef("write: rekey %s", name)
		src.rekey(name)
	case within(mix.operations):
		if w.setup.operates {
			w.operate()
		}
	case within(8):
		before := len(src.history)
		for range 2 + l.random.IntN(6) {
			l.write()
			src.sameTime = len(src.history) > before
		}
		src.sameTime = false
	default:
		l.write()
	}
}

// operate does something whose outcome depends on how far the pipeline has come.
func (w *world) operate() {
	var fault string
	switch roll := w.pick(5); {
	case roll == 0 && w.cache.evict():
		fault = "eviction"
	case roll == 1 && w.process != nil && w.source.restore(w.checks.position):
		fault, w.checks.streamFrom = "restore", len(w.source.history)
		w.restart()
	case roll == 2 && w.process != nil && w.setup.editsFilter:
		fault, w.setup.filtered = "edited filter", !w.setup.filtered
		w.restart()
	case roll == 3 && w.process != nil:
		fault = "request"
		w.process.request(0, capturedNames[w.pick(len(capturedNames))])
	// A sink that skips repeats skips a replay too, as docs/guarantees.md says.
	case roll == 4 && w.process != nil && len(w.sink.held) > 0 && w.setup.sink != skipsRepeats:
		fault = "frozen holder"
		w.freeze(false)
	default:
		return
	}
	w.faults[fault]++
	w.tracef("fault: %s", fault)
}

// simulate makes one run, and returns the first check that fails.
func simulate(seed uint64, s setup, trace func(string)) (w *world, err error) {
	w = newWorld(s, rand.New(rand.NewPCG(seed, 1)))
	if trace != nil {
		w.trace = func(line string) { trace(w.now.Format("04:05.000 ") + line) }
	}
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
			if _, expected := r.(violation); !expected {
				err = fmt.Errorf("panic: %v\n%s", r, debug.Stack())
			}
		}
	}()
	load := &workload{w: w, random: rand.New(rand.NewPCG(seed, 2))}
	load.fill()
	w.start()
	// An input cannot keep a promise for what happened before its first checkpoint.
	for w.checks.position == cdc.NoPosition {
		w.runFor(20 * time.Millisecond)
	}
	pace := oneOf(load.random, 20, 200, 1000)
	for range 20 + load.random.IntN(150) {
		load.act()
		w.runFor(time.Duration(load.random.IntN(pace)) * time.Millisecond)
	}
	w.settle()
	return w, nil
}
