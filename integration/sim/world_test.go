// Package sim_test runs the engine against a model of MongoDB, of an output and
// of a cache, on a simulated clock. It needs no server, and a seed replays a run
// exactly. The encoder and the checkpoint's store are the real ones.
package sim_test

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// world is one run.
type world struct {
	setup  setup
	now    time.Time
	agenda agenda
	// random is nil in a script, where nothing happens by chance.
	random *rand.Rand
	// calm is set once the faults have stopped.
	calm   bool
	faults map[string]int
	// paused holds, for each step that a script has paused, what waits for it.
	paused map[step][]func()
	trace  func(line string)

	source  *source
	sink    *sink
	cache   *cache
	process *process // nil while none runs
	checks  checks

	// frozen counts the former holders of the lease that are paused, and replayFrom
	// is where one has asked for a replay from.
	frozen     int
	replayFrom cdc.Position
	// accepting counts the operators who are about to stop the pipeline.
	accepting int
}

// step is a kind of work that takes time.
type step string

const (
	opening     step = "open"
	polling     step = "stream"
	describing  step = "describe"
	scanning    step = "scan"
	listing     step = "list"
	checking    step = "check"
	encoding    step = "encode"
	reading     step = "read"
	writing     step = "write"
	acking      step = "ack"
	saving      step = "save"
	remembering step = "remember"
)

func newWorld(s setup, random *rand.Rand) *world {
	w := &world{
		setup: s, now: time.Unix(1_700_000_000, 0), random: random,
		faults: map[string]int{}, paused: map[step][]func(){}, checks: newChecks(),
	}
	w.source, w.sink, w.cache = newSource(w), newSink(w), newCache(w)
	return w
}

// violation is the panic with which a check ends a run.
type violation struct{ error }

func (w *world) require(ok bool, format string, args ...any) {
	if !ok {
		panic(violation{fmt.Errorf(format, args...)})
	}
}

func (w *world) tracef(format string, args ...any) {
	if w.trace != nil {
		w.trace(fmt.Sprintf(format, args...))
	}
}

// pick returns a number below n, and 0 in a script.
func (w *world) pick(n int) int {
	if w.random == nil {
		return 0
	}
	return w.random.IntN(n)
}

// fault reports whether a fault strikes, as it does once in so many times.
func (w *world) fault(name string, oneIn int) bool {
	if w.random == nil || w.calm || w.random.IntN(oneIn*w.setup.rarity) > 0 {
		return false
	}
	w.faults[name]++
	w.tracef("fault: %s", name)
	return true
}

// latency is mostly short, and now and then longer than every timer of the engine.
func (w *world) latency(s step) time.Duration {
	switch {
	case s != encoding && s != reading && w.fault("long "+string(s), 1000):
		return time.Duration(20+w.pick(30)) * time.Second
	case s != encoding && w.fault("slow "+string(s), 60), s == w.setup.mix.slow && w.fault("slow "+string(s), 2):
		return time.Duration(w.pick(5000)) * time.Millisecond
	default:
		return time.Duration(1+w.pick(w.setup.latency)) * time.Millisecond
	}
}

// later does something once a step has taken its time.
func (w *world) later(s step, do func()) { w.afterStep(s, w.latency(s), do) }

// reply does something once a step's result has come back, which may be long after
// the source was read.
func (w *world) reply(s step, do func()) {
	longest := w.setup.latency
	if w.fault("slow reply", 100) || s == w.setup.mix.slow && w.fault("slow reply", 3) {
		longest = 5000
	}
	w.afterStep(s+"_reply", time.Duration(w.pick(longest))*time.Millisecond, do)
}

func (w *world) afterStep(s step, d time.Duration, do func()) {
	w.after(d, func() {
		if waiting, paused := w.paused[s]; paused {
			w.paused[s] = append(waiting, do)
		} else {
			do()
		}
	})
}

func (w *world) after(d time.Duration, do func()) {
	w.agenda.added++
	heap.Push(&w.agenda, action{at: w.now.Add(d), order: w.agenda.added, do: do})
}

// runFor lets time pass.
func (w *world) runFor(d time.Duration) {
	const mostActions = 2_000_000
	end := w.now.Add(d)
	for n := 0; len(w.agenda.actions) > 0 && !w.agenda.actions[0].at.After(end); n++ {
		w.require(n < mostActions, "the engine spins")
		next := heap.Pop(&w.agenda).(action)
		w.now = next.at
		next.do()
	}
	w.now = end
}

type action struct {
	at    time.Time
	order int
	do    func()
}

// agenda is a heap of what is to come.
type agenda struct {
	actions []action
	added   int
}

func (a *agenda) Len() int      { return len(a.actions) }
func (a *agenda) Swap(i, j int) { a.actions[i], a.actions[j] = a.actions[j], a.actions[i] }
func (a *agenda) Push(x any)    { a.actions = append(a.actions, x.(action)) }

func (a *agenda) Less(i, j int) bool {
	x, y := &a.actions[i], &a.actions[j]
	return x.at.Before(y.at) || x.at.Equal(y.at) && x.order < y.order
}

func (a *agenda) Pop() any {
	last := a.actions[len(a.actions)-1]
	a.actions = a.actions[:len(a.actions)-1]
	return last
}
