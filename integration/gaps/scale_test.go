package gaps_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// The binary writes to a file here, since the race detector would make a Sink
// take most of a minute over this many messages.
func TestARepairOf100000DocumentsReadsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	const documents = 100_000
	db := harness.NewPrivateDatabase(t, harness.TinyOplog)
	generate(db, documents)
	output := filepath.Join(t.TempDir(), "output")
	p := newPipeline(t, db, `stream_snapshot: true`, forgetful)
	p.Overrides = fmt.Sprintf(`output: {file: {path: %q}, processors: [{archive: {format: lines}}]}
pipeline: {processors: [{mapping: 'root = "%%s %%s %%s".format(@operation, @document_key, content())'}]}`, output)
	replica := map[string]string{}
	run := func() (operations map[string]int) {
		p.StartBinary()
		p.settle()
		p.Stop()
		text, err := os.ReadFile(output)
		require.NoError(t, err)
		require.NoError(t, os.Remove(output))
		operations = map[string]int{}
		for line := range strings.Lines(string(text)) {
			if parts := strings.Fields(line); len(parts) == 3 {
				operations[parts[0]]++
				if replica[parts[1]] = parts[2]; parts[0] == "delete" {
					delete(replica, parts[1])
				}
			}
		}
		return operations
	}
	require.Equal(t, map[string]int{"read": documents}, run())

	db.Update("orders", `{"_id": {"$mod": [100, 1]}}`, touch)
	db.Delete("orders", `{"_id": {"$mod": [100, 2]}}`)
	db.RollOplog()
	listing := filepath.Join(t.TempDir(), "keys")
	require.NoError(t, os.WriteFile(listing, []byte(strings.Join(slices.Collect(maps.Keys(replica)), "\n")), 0o600))
	p.Setf(`gap_repair: {changed_at: {orders: updatedAt}, known_keys: {file: {paths: [%q]}}}`, listing)

	assert.Equal(t, map[string]int{"read": 1000, "delete": 1000}, run())
	assert.True(t, maps.Equal(contentOf(t, db, "orders"), replica), "the replica differs from the collection")
}
