package sim_test

import (
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// freeze is a holder of the lease that is paused until a standby has taken over.
// What its output held then lands on top of the successor's messages, and it asks
// for a replay from its last checkpoint. If it was saving, that checkpoint lands late
// too. That no two hold the lease at once is tested in package checkpoint.
func (w *world) freeze(saving bool) {
	late, from, saved := w.sink.held, w.checks.position, w.cache.entries["key"]
	if w.replayFrom != cdc.NoPosition {
		from = min(from, w.replayFrom)
	}
	w.sink.held, w.frozen = nil, w.frozen+1
	w.restart()
	w.after(time.Duration(2000+w.pick(8000))*time.Millisecond, func() {
		w.frozen--
		w.tracef("the former holder wakes, with %d batches", len(late))
		if saving {
			w.cache.entries["key"] = saved
		}
		if len(late) == 0 {
			return
		}
		for _, b := range late {
			for _, m := range b.Messages {
				w.sink.applyLate(m)
			}
		}
		if w.replayFrom == cdc.NoPosition || from < w.replayFrom {
			w.replayFrom = from
		}
		if w.process != nil {
			w.process.replays = false
			w.process.stop()
		}
	})
}
