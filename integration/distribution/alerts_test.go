package distribution_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

var alertsDir = filepath.Join(checkout, "config", "alerts")

func TestAlertsFireOnStallsAlone(t *testing.T) {
	t.Parallel()
	promtool, err := localserver.Promtool(t.Context())
	require.NoError(t, err)
	require.Contains(t, run(t, alertsDir, nil, promtool, "test", "rules", "testdata/scenarios.yaml"), "SUCCESS")
}

func TestBinaryExportsEverySeriesThatAnAlertNames(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(filepath.Join(alertsDir, "alerts.yaml"))
	require.NoError(t, err)
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	require.NoError(t, yaml.Unmarshal(text, &file))

	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1}`)
	p := harness.NewProcess(t, startKafka(t, db).env, "run", harness.Example(t, "kafka-set-aside.yaml"))
	p.Start()

	// A word with an underscore is a metric, unless it is quoted or is a function.
	selector := regexp.MustCompile(`"[^"]*"|\w+\(|(\w+_\w+)(?:\{(\w+="\w+")\})?`)
	for _, rule := range file.Groups[0].Rules {
		metrics := 0
		for _, match := range selector.FindAllStringSubmatch(rule.Expr, -1) {
			if name, label := match[1], match[2]; name != "" {
				awaitSeries(t, p, fmt.Sprintf(`%s\{.*%s`, name, label), 0, 1e12)
				metrics++
			}
		}
		require.Positive(t, metrics, rule.Alert)
	}
}
