package distribution_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestAPasswordThatYAMLReadsAsANumberIsNotPrinted(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(file, []byte(`
input:
  mongodb_cdc: {url: "mongodb://127.0.0.1:1", username: app, password: 86420975, database: shop, collections: [orders], checkpoint_cache: positions}
cache_resources: [{label: positions, memory: {}}]
`), 0o600))
	p := harness.NewProcess(t, nil, "run", file)
	p.Launch()
	require.Error(t, p.Wait())
	require.Contains(t, p.Logs(), "field password must be a string")
	require.NotContains(t, p.Logs(), "86420975")
}
