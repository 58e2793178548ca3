package replica

import (
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
)

func TestAClosedInputConcernsOnlyTheOutputsThatRanBesideIt(t *testing.T) {
	res := service.MockResources()
	beside := WatchSources(res)
	closed := AddSource(res, Source{})
	closed()
	assert.Len(t, beside(), 1)
	assert.Empty(t, WatchSources(res)())
}
