package input

import (
	"fmt"
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
)

const progressEvery = 10 * time.Second

// meter measures a long job's progress on this connection.
type meter struct {
	began, logged time.Time
	doneBefore    int64
}

func newMeter(done int64) *meter {
	now := time.Now()
	return &meter{began: now, logged: now, doneBefore: done}
}

// due reports whether it is time to log again.
func (m *meter) due() bool {
	if time.Since(m.logged) < progressEvery {
		return false
	}
	m.logged = time.Now()
	return true
}

func (m *meter) describe(done, total int64, unit string) string {
	rate := float64(done-m.doneBefore) / max(time.Since(m.began).Seconds(), 0.001)
	left := "time left unknown"
	if done >= total || rate > 0 {
		left = fmt.Sprintf("%v left", time.Duration(float64(max(0, total-done))/max(rate, 0.001))*time.Second)
	}
	return fmt.Sprintf("%d of about %d %s, %.0f a second, %s", done, total, unit, rate, left)
}

// reportCopy sets a copy's gauges, and logs its start, its end and, now and
// then, its progress.
func (s *sequencer) reportCopy(id checkpoint.CopyID) {
	c := s.state.Copy(id)
	done, total := c.Done, max(c.Done, c.Estimated)
	if c.Finished() {
		// A filter does not count what it skips in its last stride.
		if c.Since != 0 || c.Filter != "" {
			done = total
		}
		total = done
	}
	s.metrics.copyDone.Set(done, c.Collection)
	s.metrics.copyTotal.Set(total, c.Collection)

	name := fmt.Sprintf("collection %q (%s)", c.Collection, c.Reason)
	if c.Backfill != "" {
		name = fmt.Sprintf("collection %q (backfill %q)", c.Collection, c.Backfill)
	}
	switch m := s.meters[id]; {
	case m == nil:
		s.meters[id] = newMeter(done)
		s.log.Infof("Copying %s: %d of about %d documents done", name, done, total)
	case c.Finished():
		delete(s.meters, id)
		s.log.Infof("Copied %s: %s", name, m.describe(done, total, "documents"))
	case m.due():
		s.log.Infof("Copying %s: %s", name, m.describe(done, total, "documents"))
	}
}
