package config_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/mongocdc/mongocdc/components/all"
)

var update = flag.Bool("update", false, "rewrite the field references")

const regenerate = "go test ./config -run Reference -update"

// blocks are Benthos's usual ones, of which a page gives one line.
var blocks = map[string]string{
	"batching": "Benthos's batching policy: `count`, `byte_size`, `period`, `check` and `processors`.",
	"tls":      "Benthos's TLS block: `enabled`, `root_cas`, `root_cas_file`, `client_certs`, `skip_cert_verify` and `enable_renegotiation`.",
}

func TestTheFieldReferencesAreCurrent(t *testing.T) {
	want := references(t)
	stored, err := filepath.Glob("../docs/reference/*")
	require.NoError(t, err)
	for _, path := range stored {
		assert.NotEmpty(t, want[path], "%s is of no component: remove it", path)
	}
	for path, page := range want {
		if *update {
			require.NoError(t, os.WriteFile(path, []byte(page), 0o600))
		}
		got, _ := os.ReadFile(path)
		assert.Equal(t, page, string(got), "%s is out of date: run %s", path, regenerate)
	}
}

// references gives, by path, a page for each component of components/all. A spec
// does not say whose it is, so Benthos's own are known by their names.
func references(t *testing.T) map[string]string {
	list, err := os.ReadFile("testdata/benthos_components.txt")
	require.NoError(t, err)
	builtIn, env, pages := strings.Fields(string(list)), service.GlobalEnvironment(), map[string]string{}
	for _, walk := range []func(func(string, *service.ConfigView)){
		env.WalkInputs, env.WalkBuffers, env.WalkProcessors, env.WalkOutputs, env.WalkCaches,
		env.WalkRateLimits, env.WalkScanners, env.WalkMetrics, env.WalkTracers,
	} {
		walk(func(name string, view *service.ConfigView) {
			if slices.Contains(builtIn, name) {
				return
			}
			data, err := view.TemplateData()
			require.NoError(t, err)
			if name == "mongodb_cdc" {
				pages["../docs/fields.md"] = reference(t, "config/spec.go", "`mongodb_cdc`", data)
				return
			}
			data.Fields = slices.DeleteFunc(data.Fields, func(f service.TemplateDataPluginField) bool {
				parent, _, isChild := strings.Cut(f.FullName, ".")
				return isChild && blocks[parent] != ""
			})
			kind := strings.ReplaceAll(data.Type, "metrics", "exporter")
			pages["../docs/reference/"+name+"-"+kind+".md"] = reference(t, "the component's spec", "the `"+name+"` "+kind, data)
		})
	}
	return pages
}

func reference(t *testing.T, source, subject string, data service.TemplateDataPlugin) string {
	t.Helper()
	var page strings.Builder
	fmt.Fprintf(&page, "<!-- Generated from %s by: %s -->\n\n", source, regenerate)
	fmt.Fprintf(&page, "# Fields of %s\n\n%s\n\n", subject, strings.TrimSpace(data.Summary+" "+data.Description))
	page.WriteString("| Field | Type | Default | Meaning |\n|---|---|---|---|\n")
	for _, f := range data.Fields {
		meaning := strings.TrimSpace(f.Description)
		if block, isBlock := blocks[f.FullName]; isBlock {
			meaning, f.Examples = block, nil
		}
		if f.IsInterpolated {
			meaning += " Interpolated."
		}
		if len(f.Options) > 0 {
			meaning += " One of `" + strings.Join(f.Options, "`, `") + "`."
		}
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
