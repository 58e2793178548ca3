package input

import (
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/mongocdc/mongocdc/checkpoint"
)

// setback keeps a copy that has failed from its next turn for a while. The fault
// may last, as when a backfill's filter fails on one document, and must not hold
// up the stream or the other copies until the position has left the oplog.
type setback struct {
	retry *backoff.ExponentialBackOff
	until time.Time
}

// setBack handles a copy's error. It returns it only while the stream may not
// flow anyway, so that the input then shows as not ready.
func (s *sequencer) setBack(id checkpoint.CopyID, err error) error {
	if s.copyGoesFirst() {
		return err
	}
	b := s.setbacks[id]
	if b == nil {
		b = &setback{retry: newBackOff(100*time.Millisecond, time.Minute)}
		s.setbacks[id] = b
	}
	wait := b.retry.NextBackOff()
	b.until = time.Now().Add(wait)
	s.metrics.errors.Incr(1, errorCopy)
	s.log.Errorf("%v. Changes flow meanwhile; the copy goes on in %v", s.conf.Conceal(err), wait.Round(100*time.Millisecond))
	return nil
}

// dueCopies returns the first copies, at most n, that are not set back. If there
// are none, it says when the first will be due.
func (s *sequencer) dueCopies(n int) (due []*checkpoint.Copy, first time.Time) {
	now := time.Now()
	for i := 0; i < len(s.state.Copies) && len(due) < n; i++ {
		c := &s.state.Copies[i]
		if b := s.setbacks[c.CopyID]; b == nil || !b.until.After(now) {
			due = append(due, c)
		} else if first.IsZero() || b.until.Before(first) {
			first = b.until
		}
	}
	return due, first
}
