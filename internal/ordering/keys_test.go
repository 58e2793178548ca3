package ordering

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// A document is written under one key, deleted there and written under another.
func TestAWholeChangeDoesNotReplaceThoseOfAnotherKey(t *testing.T) {
	s := newScenario(Rules{Limit: 10, ByDocument: true})
	s.push(change{Document: 1, Key: 1, Whole: true})
	write := s.take(t, false, 1)
	s.push(change{Document: 1, Key: 1, Whole: true})
	s.push(change{Document: 1, Key: 2, Whole: true})
	s.resolve(s.take(t, true, 2, 3))
	s.resolve(write)

	require.Equal(t, []int{1}, s.settled, "the write may have overtaken the delete")
	s.take(t, false, 2, 3)
}
