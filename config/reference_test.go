package config_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/config"
)

var update = flag.Bool("update", false, "rewrite the field reference")

func TestTheFieldReferenceIsCurrent(t *testing.T) {
	const path = "../docs/fields.md"
	want := reference(t)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(want), 0o600))
	}
	got, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, want, string(got), "run: go test ./config -run Reference -update")
}

func reference(t *testing.T) string {
	t.Helper()
	env := service.GlobalEnvironment()
	require.NoError(t, env.RegisterBatchInput("mongodb_cdc", config.Spec(), nil))
	view, _ := env.GetInputConfig("mongodb_cdc")
	data, err := view.TemplateData()
	require.NoError(t, err)

	var page strings.Builder
	page.WriteString("<!-- Generated from config/spec.go by: go test ./config -run Reference -update -->\n\n")
	fmt.Fprintf(&page, "# Fields of `mongodb_cdc`\n\n%s %s\n\n", data.Summary, data.Description)
	page.WriteString("| Field | Type | Default | Meaning |\n|---|---|---|---|\n")
	for _, f := range data.Fields {
		meaning := f.Description
		if f.IsSecret {
			meaning += " A secret."
		}
		for _, option := range f.AnnotatedOptions {
			meaning += fmt.Sprintf("<br>`%s`: %s", option[0], option[1])
		}
		for _, example := range f.Examples {
			text, err := json.Marshal(example)
			require.NoError(t, err)
			if plain, isText := example.(string); isText {
				text = []byte(plain)
			}
			meaning += fmt.Sprintf(" Example: `%s`.", text)
		}
		fallback := strings.ReplaceAll("`"+f.DefaultMarshalled+"`", "``", "none")
		fmt.Fprintf(&page, "| `%s` | %s | %s | %s |\n", f.FullName, strings.ReplaceAll(f.Type, "unknown", "string"), fallback, strings.NewReplacer("|", `\|`, "\n", " ").Replace(meaning))
	}
	return page.String()
}
