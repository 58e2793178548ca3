// Package replicas_test tests the replica outputs and the verify command, through the binary.
package replicas_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

func TestMain(m *testing.M) { harness.Main(m) }

type postgres struct {
	*localserver.Postgres
	t *testing.T
}

func startPostgres(t *testing.T) postgres {
	t.Helper()
	server, err := localserver.StartPostgres(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return postgres{server, t}
}

// query returns the one column of each row.
func (p postgres) query(sql string) ([]string, error) {
	conn, err := pgx.Connect(p.t.Context(), p.URL())
	if err != nil {
		return nil, err
	}
	defer conn.Close(context.Background())
	rows, _ := conn.Query(p.t.Context(), sql, pgx.QueryExecModeSimpleProtocol)
	return pgx.CollectRows(rows, pgx.RowTo[string])
}

func (p postgres) run(format string, args ...any) []string {
	p.t.Helper()
	rows, err := p.query(fmt.Sprintf(format, args...))
	require.NoError(p.t, err)
	return rows
}

func (p postgres) await(sql string, want ...string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		got, err := p.query(sql)
		if err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("%s gives %.500q, not %q", sql, got, want)
		}
		return err
	})
}

// job is a config file, and the binary that runs it.
type job struct {
	*harness.Process
	t    *testing.T
	args []string
}

// newJob shortens the waits of a config, and applies settings as --set does.
func newJob(t *testing.T, file string, env []string, settings ...string) job {
	t.Helper()
	var args []string
	for _, setting := range append([]string{"input.mongodb_cdc.checkpoint_interval=100ms", "input.mongodb_cdc.lease=0s"}, settings...) {
		args = append(args, "--set", setting)
	}
	args = append(args, file)
	return job{harness.NewProcess(t, env, append([]string{"run"}, args...)...), t, args}
}

func writeConfig(t *testing.T, format string, args ...any) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "pipeline.yaml")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "http: {address: '${HTTP_ADDRESS:127.0.0.1:0}'}\n"+format, args...), 0o600))
	return path
}

type keys struct {
	Count int
	Keys  []string
}

type verdict struct {
	code   int
	output string

	Result, Error string
	Notes         []string
	Tables        []struct {
		Documents, Repaired                  int
		Missing, Extra, Different, Undecided keys
	}
}

func (j job) verify(flags ...string) (v verdict) {
	j.t.Helper()
	cmd := exec.Command(harness.Binary(j.t), slices.Concat([]string{"verify"}, flags, j.args, []string{"--json"})...)
	cmd.Dir, cmd.Env, cmd.Stderr = j.Dir, append(os.Environ(), j.Env...), os.Stderr
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		v.code, err = exit.ExitCode(), nil
	}
	require.NoError(j.t, err)
	require.NoError(j.t, json.Unmarshal(output, &v), string(output))
	v.output = string(output)
	return v
}

// awaitEqual waits until verify finds nothing.
func (j job) awaitEqual() {
	j.t.Helper()
	harness.Eventually(j.t, func() error {
		if v := j.verify("--wait=2s", "--limit=3"); v.code != 0 {
			return errors.New(v.output)
		}
		return nil
	})
}

func intKey(id int) string { return fmt.Sprintf(`{"_id":{"$numberInt":"%d"}}`, id) }

// insertBatches sends an output four batches of 200 inserts into the collection c.
// The third begins with the last 100 keys of the second. Each document names its batch.
func insertBatches(t *testing.T, db *harness.Database, output string) {
	t.Helper()
	p := harness.NewProcess(t, nil, "run", writeConfig(t, `
input:
  generate:
    count: 4
    interval: ""
    mapping: |
      let batch = counter()
      let first = [0, 200, 300, 500].index($batch - 1)
      root = range($first, $first + 200).map_each(id -> {"_id": id.string(), "batch": $batch.string()})
  processors:
    - unarchive: {format: json_array}
    - mapping: |
        meta = {"database": %q, "collection": "c", "operation": "insert", "document_key": {"_id": this._id}.string(),
          "operation_time": """{"$timestamp":{"t":""" + this.batch + ""","i":1}}"""}
output: {%s}
`, db.Name(), output))
	p.Launch()
	require.NoError(t, p.Wait(), p.Logs())
	require.NotContains(t, p.Logs(), "level=error")
}
