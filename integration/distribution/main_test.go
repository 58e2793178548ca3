// Package distribution_test tests the mongocdc binary as it is installed and
// operated, and the input as part of a distribution of someone's own.
package distribution_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// writeFile returns the path of a new file with the formatted text.
func writeFile(t *testing.T, dir, name, format string, args ...any) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, format, args...), 0o600))
	return path
}
