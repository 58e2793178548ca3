// Package gaps_test shows what follows when the oplog rolls past the position,
// and the other copies that run beside the stream.
package gaps_test

import (
	"flag"
	"sync"
	"testing"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestMain(m *testing.M) {
	// The tests mostly wait, and the more run at once the more share each roll.
	if err := flag.Set("test.parallel", "64"); err != nil {
		panic(err)
	}
	harness.Main(m)
}

// scene is a parallel test's database on the one server whose oplog is rolled.
// A roll waits until every running scene has asked for one, so no test meets a
// gap that it does not expect. Between rolls they may write about 4 MB in all.
type scene struct {
	*harness.Database
	t *testing.T
}

// stage counts the scenes. Its lock is held during a roll.
var stage = struct {
	*sync.Cond
	running, waiting, rolls int
}{Cond: sync.NewCond(&sync.Mutex{})}

func newScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	join := func(n int) {
		stage.L.Lock()
		defer stage.L.Unlock()
		stage.running += n
		stage.Broadcast()
	}
	join(1)
	t.Cleanup(func() { join(-1) })
	return &scene{Database: harness.NewDatabase(t, harness.TinyOplog), t: t}
}

// RollOplog pushes everything written so far out of the oplog.
func (s *scene) RollOplog() {
	s.t.Helper()
	stage.L.Lock()
	defer stage.L.Unlock()
	stage.waiting++
	for round := stage.rolls; stage.rolls == round; stage.Wait() {
		if stage.waiting == stage.running {
			// The others go on once the lock is free, also if the roll fails.
			stage.waiting = 0
			stage.rolls++
			stage.Broadcast()
			s.Database.RollOplog()
			return
		}
	}
}
