package delivery_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
	_ "github.com/mongocdc/mongocdc/components/prometheus"
	"github.com/mongocdc/mongocdc/integration/harness"
)

// It measures this process's heap, and so runs beside no other test.
func TestCollectionsThatComeAndGoAreForgotten(t *testing.T) {
	const warmUp, measured = 30, 200
	db := harness.NewDatabase(t, roomy)
	p := pipeline(db, `{collections: null, collection_patterns: ["day_.*"], stream_snapshot: true}`)
	p.Overrides = `{metrics: {prometheus: {}}, output: {drop: {}}}`
	p.Start()

	day := 0
	churn := func(collections int) (heap int64, series, stored int) {
		for range collections {
			day++
			db.Insert(fmt.Sprintf("day_%03d", day), `{"_id": 1, "a": {"b": [1, "two"]}}`)
			require.NoError(t, db.Collection(fmt.Sprintf("day_%03d", day-1)).Drop(t.Context()))
		}
		last := fmt.Sprintf("day_%03d", day)
		p.WaitStored(func(s *checkpoint.State) bool {
			return len(s.Collections) == 1 && s.Namespaces()[0].Collection == last && len(s.AllJobs()) == 0
		})
		page, err := p.Get("/metrics")
		require.NoError(t, err)
		require.Contains(t, page, `collection="`+last+`"`)
		value, _ := p.Checkpoint()
		var memory runtime.MemStats
		runtime.GC()
		runtime.GC() // empties the pools
		runtime.ReadMemStats(&memory)
		// The harness keeps the whole log.
		return int64(memory.HeapAlloc) - int64(len(p.Logs())), strings.Count(page, `collection="`), len(value)
	}

	heapBefore, seriesBefore, storedBefore := churn(warmUp)
	heap, series, stored := churn(measured)
	t.Logf("heap %d to %d, series %d to %d, checkpoint %d to %d", heapBefore, heap, seriesBefore, series, storedBefore, stored)
	assert.Equal(t, seriesBefore, series)
	assert.InDelta(t, storedBefore, stored, measured, "a byte for each collection")
	assert.Less(t, (heap-heapBefore)/measured, int64(2<<10))
}
