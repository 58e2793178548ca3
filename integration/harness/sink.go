package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
)

// Verdict is a sink's answer to a batch.
type Verdict struct {
	all     bool
	indexes []int
}

// Accept takes the whole batch.
func Accept() Verdict { return Verdict{} }

// RejectBatch fails the batch as a whole.
func RejectBatch() Verdict { return Verdict{all: true} }

// Reject fails the messages at those indexes, and takes the others.
func Reject(indexes ...int) Verdict { return Verdict{indexes: indexes} }

func (v Verdict) rejects(i int) bool { return v.all || slices.Contains(v.indexes, i) }

// Policy decides on a batch. It may take its time (see Delay) until ctx ends,
// which it does when the pipeline stops. It is called for several batches at
// once if Pipeline.MaxInFlight allows.
type Policy func(ctx context.Context, batch Messages) Verdict

// Sink is a pipeline's destination. It records the messages that it accepts,
// at the moment that it accepts them, across restarts of the pipeline. By
// default it accepts everything at once.
type Sink struct {
	t testing.TB

	mu       sync.Mutex
	policy   Policy
	accepted Messages
	batches  []Messages
	gate     chan struct{} // nil when open; closed on release
	gateAt   int           // the gate holds batches once this many messages are accepted
	blocked  int
	inFlight int
	peak     int
}

// Decide sets the policy for later batches. nil accepts everything.
func (s *Sink) Decide(policy Policy) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.policy = policy
}

// Block holds every later batch, unanswered, until Release.
func (s *Sink) Block() { s.BlockAfter(0) }

// BlockAfter is Block from when the sink has accepted n messages in all.
func (s *Sink) BlockAfter(n int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gate == nil {
		s.gate = make(chan struct{})
	}
	s.gateAt = n
}

// Release ends a Block. The held batches go on to the policy, unless their
// pipeline has ended meanwhile.
func (s *Sink) Release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.gate != nil {
		close(s.gate)
		s.gate = nil
	}
}

// Messages returns the messages accepted so far.
func (s *Sink) Messages() Messages {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.accepted)
}

// Batches returns every batch offered so far, whatever became of it.
func (s *Sink) Batches() []Messages {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.batches)
}

// PeakInFlight returns the most batches that the sink has held at once.
func (s *Sink) PeakInFlight() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.peak
}

// WaitBlocked waits until Block holds a batch.
func (s *Sink) WaitBlocked() {
	s.t.Helper()
	Eventually(s.t, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.blocked == 0 {
			return errors.New("no batch is blocked")
		}
		return nil
	})
}

// WaitCount waits until n messages in all have been accepted, and returns
// every accepted message, which may be more.
func (s *Sink) WaitCount(n int) Messages {
	s.t.Helper()
	Eventually(s.t, func() error {
		if got := s.Messages(); len(got) < n {
			return fmt.Errorf("want %d messages; have %v", n, got)
		}
		return nil
	})
	return s.Messages()
}

// WaitFor returns the first accepted message that matches, once there is one.
func (s *Sink) WaitFor(match func(Message) bool) Message {
	s.t.Helper()
	var found Message
	Eventually(s.t, func() error {
		got := s.Messages()
		i := slices.IndexFunc(got, match)
		if i < 0 {
			return fmt.Errorf("no match among %v", got)
		}
		found = got[i]
		return nil
	})
	return found
}

// receive answers one batch. Once ctx has ended it records nothing, so that a
// dead pipeline's batch cannot land after those of its successor.
func (s *Sink) receive(ctx context.Context, batch Messages) Verdict {
	s.mu.Lock()
	defer s.mu.Unlock()
	unlocked := func(f func()) {
		s.mu.Unlock()
		defer s.mu.Lock()
		f()
	}
	s.batches = append(s.batches, batch)
	s.inFlight++
	s.peak = max(s.peak, s.inFlight)
	defer func() { s.inFlight-- }()

	if gate := s.gate; gate != nil && len(s.accepted) >= s.gateAt {
		s.blocked++
		unlocked(func() {
			select {
			case <-gate:
			case <-ctx.Done():
			}
		})
		s.blocked--
	}
	verdict := Accept()
	if policy := s.policy; policy != nil && ctx.Err() == nil {
		unlocked(func() { verdict = policy(ctx, batch) })
	}
	if ctx.Err() != nil {
		return RejectBatch()
	}
	for i, m := range batch {
		if !verdict.rejects(i) {
			s.accepted = append(s.accepted, m)
		}
	}
	return verdict
}
