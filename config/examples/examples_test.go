// Package examples_test checks the pipelines in this folder.
package examples_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/mongocdc/mongocdc/components/all"
	_ "github.com/mongocdc/mongocdc/input"
)

// Any other variable in an example must have a default.
var environment = map[string]string{
	"MONGO_URL":        "mongodb://127.0.0.1:27017/?replicaSet=rs0",
	"MONGO_DATABASE":   "shop",
	"MONGO_COLLECTION": "orders",
}

func TestEveryExamplePassesTheLinter(t *testing.T) {
	linter := service.GlobalEnvironment().FullConfigSchema("", "").NewStreamConfigLinter().
		SetRejectDeprecated(true).
		SetEnvVarLookupFunc(func(_ context.Context, name string) (string, bool) {
			value, ok := environment[name]
			return value, ok
		})
	files, err := filepath.Glob("*.yaml")
	require.NoError(t, err)
	require.NotEmpty(t, files)

	for _, file := range files {
		t.Run(file, func(t *testing.T) {
			text, err := os.ReadFile(file)
			require.NoError(t, err)
			lints, err := linter.LintYAML(text)
			require.NoError(t, err)
			assert.Empty(t, lints)
			assert.Contains(t, string(text), "address: ${HTTP_ADDRESS:127.0.0.1:", "Benthos listens on every interface unless told not to")
		})
	}
}
