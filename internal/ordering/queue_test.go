package ordering

import (
	"flag"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// Flags on the command line still override these.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "2000"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	m.Run()
}

type change = Item[int]

func values(batch []*change) []int {
	var out []int
	for _, item := range batch {
		out = append(out, item.Value)
	}
	return out
}

// scenario is a queue whose items are numbered from 1 as they are pushed.
type scenario struct {
	*Queue[int]
	pushed  []*change
	settled []int
}

func newScenario(rules Rules) *scenario { return &scenario{Queue: New[int](rules)} }

func (s *scenario) push(item change) {
	item.Value = len(s.pushed) + 1
	s.pushed = append(s.pushed, &item)
	s.Push(&item)
}

func (s *scenario) pushDocuments(documents ...uint64) {
	for _, document := range documents {
		s.push(change{Document: document, Whole: true})
	}
}

func (s *scenario) resolve(batch []*change, failed ...bool) {
	s.Resolve(batch, failed, func(item *change) { s.settled = append(s.settled, item.Value) })
}

func (s *scenario) take(t *testing.T, force bool, want ...int) []*change {
	t.Helper()
	batch, _ := s.Take(force)
	require.Equal(t, want, values(batch))
	return batch
}

func (s *scenario) waits(t *testing.T, want Wait) {
	t.Helper()
	batch, wait := s.Take(false)
	require.Empty(t, batch)
	require.Equal(t, want, wait)
}

func TestAHeldBatchGrows(t *testing.T) {
	s := newScenario(Rules{Limit: 10, ByDocument: true})
	s.pushDocuments(1)
	first := s.take(t, false, 1)
	s.pushDocuments(2, 1)
	s.waits(t, Held)
	s.pushDocuments(3, 1)
	s.resolve(first)
	s.take(t, false, 2, 3, 4, 5)
}

func TestAGivenUpHoldReplaysOnlyTheNewestWholeChange(t *testing.T) {
	s := newScenario(Rules{Limit: 10, ByDocument: true})
	s.pushDocuments(1)
	first := s.take(t, false, 1)
	s.pushDocuments(1, 2, 1)
	second := s.take(t, true, 2, 3, 4)

	s.resolve(second)
	s.waits(t, Empty)
	s.resolve(first)
	require.ElementsMatch(t, []int{1, 2, 3}, s.settled)
	s.resolve(s.take(t, false, 4))
	require.Len(t, s.settled, 4)
}

func TestARejectionReplaysTheLaterChangesOfItsDocument(t *testing.T) {
	s := newScenario(Rules{Limit: 10, ByDocument: true})
	s.pushDocuments(1, 1, 2, 1, 1)
	s.resolve(s.take(t, false, 1, 2, 3, 4, 5), false, true, false, false, false)
	s.pushDocuments(3)
	s.take(t, false, 2, 4, 5)
	s.take(t, false, 6)
}

func TestStrictEndsABatchBeforeADocumentRepeats(t *testing.T) {
	s := newScenario(Rules{Limit: 10, ByDocument: true, OnePerBatch: true})
	s.pushDocuments(1, 2, 1, 3)
	first := s.take(t, false, 1, 2)
	s.waits(t, Held)
	s.resolve(first)
	s.take(t, false, 3, 4)
}

func TestWithoutOrderingOnlyTheLimitHoldsABatch(t *testing.T) {
	s := newScenario(Rules{Limit: 3})
	s.pushDocuments(1)
	first := s.take(t, false, 1)
	s.pushDocuments(1, 1, 1)
	s.take(t, false, 2, 3)
	s.waits(t, Full)
	s.resolve(first, true)
	s.take(t, false, 1)
}

// model is a destination that applies a batch at any moment between its Take
// and its Resolve. It keeps, for each document, every change that it applied.
type model struct {
	*scenario
	rules   Rules
	flying  []*flight
	applied map[uint64][]*change
}

type flight struct {
	batch   []*change
	failed  []bool
	applied bool
}

func (m *model) send(t *rapid.T, force bool) bool {
	batch, _ := m.Take(force)
	if batch == nil {
		return false
	}
	documents := map[uint64]bool{}
	for _, item := range batch {
		require.NotContains(t, m.settled, item.Value, "a settled message went out again")
		require.False(t, m.rules.OnePerBatch && documents[item.Document], "a document came twice in a strict batch")
		documents[item.Document] = true
		for _, earlier := range m.pushed[:item.Value-1] {
			if item.Barrier || earlier.Barrier {
				require.Contains(t, m.settled, earlier.Value, "a barrier was crossed")
			}
		}
	}
	inFlight := len(batch)
	for _, f := range m.flying {
		inFlight += len(f.batch)
		shares := slices.ContainsFunc(f.batch, func(item *change) bool { return documents[item.Document] })
		require.False(t, shares && !force, "two batches in flight share a document")
	}
	require.Equal(t, inFlight, m.InFlight())
	require.LessOrEqual(t, inFlight, m.rules.Limit)
	m.flying = append(m.flying, &flight{batch: batch})
	return true
}

// step applies a batch or, if that is done, resolves it. A rejected message may
// have been applied all the same, as after a timeout.
func (m *model) step(t *rapid.T, i int, faulty bool) {
	f := m.flying[i]
	if f.applied {
		m.flying = slices.Delete(m.flying, i, i+1)
		m.resolve(f.batch, f.failed...)
		return
	}
	f.applied = true
	if faulty && rapid.Bool().Draw(t, "rejects") {
		f.failed = rapid.SliceOfN(rapid.Bool(), len(f.batch), len(f.batch)).Draw(t, "failed")
	}
	for j, item := range f.batch {
		if f.failed == nil || !f.failed[j] || rapid.Bool().Draw(t, "applied anyway") {
			m.applied[item.Document] = append(m.applied[item.Document], item)
		}
	}
}

// checkAgainstNaive compares with sending each change once, in order, after a
// crash: a restart sends again everything from the first unsettled message on.
func (m *model) checkAgainstNaive(t *rapid.T) {
	restart := slices.IndexFunc(m.pushed, func(item *change) bool { return !slices.Contains(m.settled, item.Value) })
	if restart < 0 {
		restart = len(m.pushed)
	}
	for document := range uint64(3) {
		other := func(item *change) bool { return item.Document != document }
		naive := slices.DeleteFunc(slices.Clone(m.pushed), other)
		got := slices.Concat(m.applied[document], slices.DeleteFunc(slices.Clone(m.pushed[restart:]), other))
		require.Equal(t, outcome(naive), outcome(got), "document %d", document)
	}
}

// outcome is what decides a document's state: its last whole change, and the
// edits since then in the order in which each was last applied.
func outcome(applied []*change) (state []int) {
	whole := 0
	for _, item := range applied {
		if item.Whole {
			state, whole = nil, item.Value
		}
		state = append(slices.DeleteFunc(state, func(v int) bool { return v == item.Value }), item.Value)
	}
	return append(state, whole)
}

func TestAnyScheduleEndsLikeOneChangeAtATime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rules := Rules{Limit: rapid.IntRange(1, 8).Draw(t, "limit"), ByDocument: true, OnePerBatch: rapid.Bool().Draw(t, "strict")}
		m := &model{scenario: newScenario(rules), rules: rules, applied: map[uint64][]*change{}}
		for range rapid.IntRange(10, 80).Draw(t, "steps") {
			switch action := rapid.IntRange(0, 9).Draw(t, "action"); {
			case action < 3:
				barrier := rapid.IntRange(0, 19).Draw(t, "barrier") == 19
				m.push(change{Document: rapid.Uint64Range(0, 2).Draw(t, "document"), Whole: rapid.Bool().Draw(t, "whole"), Barrier: barrier})
			case action < 6:
				m.send(t, rapid.Bool().Draw(t, "force"))
			case len(m.flying) > 0:
				m.step(t, rapid.IntRange(0, len(m.flying)-1).Draw(t, "batch"), true)
				m.checkAgainstNaive(t)
			}
		}
		for m.send(t, false) || len(m.flying) > 0 {
			m.step(t, 0, false)
		}
		require.ElementsMatch(t, values(m.pushed), m.settled)
		m.checkAgainstNaive(t)
		require.Empty(t, m.chains)
	})
}
