package knownkeys

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAStringListedOnlyInAnotherSpellingIsADoubt(t *testing.T) {
	for listed, doubt := range map[string]bool{
		`"café au lait   "`:              true,
		`"CAFÉ AU LAIT"`:                 true,
		`"cafe\u0301 au lait"`:           true,
		`"café\u00a0au\u00a0lait"`:       true,
		`"café au lait", "Café au lait"`: false,
		`"thé", 1`:                       false,
	} {
		watched := watch(ids(t, `"café au lait", 1`))
		for _, id := range ids(t, listed) {
			watched.note(id)
		}
		assert.Equal(t, doubt, watched.doubt() != nil, listed)
	}
}
