package mongodb

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPagesShrinkAtOnceAndGrowInSteps(t *testing.T) {
	z := NewSizer(1<<20, 1000)
	require.Equal(t, 1000, z.Next())
	z.Observe(4, 16<<20)
	require.Equal(t, 1, z.Next())
	z.Observe(1, 100)
	require.Equal(t, 1, z.Next())
	for range 12 {
		z.Observe(1, 100)
	}
	require.Equal(t, 1000, z.Next())
}
