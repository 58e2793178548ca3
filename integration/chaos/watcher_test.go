package chaos_test

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// watcher reads the stored position several times per checkpoint interval, to
// see that it moves back only for a replay, or by the one write that a frozen
// holder had begun.
type watcher struct {
	advances atomic.Int64
	retreats atomic.Int64
	retreat  atomic.Pointer[error] // the latest
	replays  func() int
	late     atomic.Pointer[span] // where that write's position lies, until it is seen
}

type span struct{ from, before harness.Position }

func (w *watcher) isLateWrite(position harness.Position) bool {
	late := w.late.Load()
	return late != nil && late.from <= position && position < late.before && w.late.CompareAndSwap(late, nil)
}

func watchPosition(t *testing.T, file string, replays func() int) *watcher {
	w := &watcher{replays: replays}
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		var last harness.Position
		for ; t.Context().Err() == nil; harness.Delay(t.Context(), 5*time.Millisecond) {
			position, err := harness.ReadPosition(file)
			switch {
			case err != nil: // not written yet, or being written
			case position < last && w.isLateWrite(position):
				last = position
			case position < last:
				err := fmt.Errorf("the stored position moved back from %s to %q", last, position)
				w.retreat.Store(&err)
				w.retreats.Add(1)
				last = position
			case position > last:
				last = position
				w.advances.Add(1)
			}
		}
	})
	return w
}

func (w *watcher) err() error {
	if retreats := w.retreats.Load(); retreats > 0 && retreats > int64(w.replays()) {
		return *w.retreat.Load()
	}
	return nil
}
