package distribution_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// report is the JSON of the status command, as a script would declare it.
type report struct {
	OK       bool
	Problems []string
	Warnings []string
	Inputs   []inputReport
}

type inputReport struct {
	Path, Label, Database string
	Server                struct{ Version, Topology string }
	Collections           []struct {
		Name   string
		Images bool
	}
	StreamReadable bool `json:"stream_readable"`
	Checkpoint     struct {
		Stored     bool
		Position   harness.Position
		AgeSeconds *int `json:"age_seconds"`
		Resumable  *bool
		LastEvent  struct{ ID, Operation string } `json:"last_event"`
		Copies     []struct {
			Collection, Reason string
			Done, Estimated    int
		}
	}
	Oplog *struct {
		HeadroomSeconds *int `json:"headroom_seconds"`
	}
	Problems, Warnings []string
}

func (r report) only(t *testing.T) inputReport {
	t.Helper()
	require.Len(t, r.Inputs, 1, "%+v", r)
	return r.Inputs[0]
}

func (in inputReport) problems() string { return strings.Join(in.Problems, "\n") }

// status returns the command's standard output, and whether it exited with 0.
func status(t *testing.T, env []string, args ...string) (string, bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), harness.Binary(t), append([]string{"status"}, args...)...)
	cmd.Dir, cmd.Env = t.TempDir(), append(os.Environ(), env...)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	output, _ := cmd.Output()
	require.Contains(t, []int{0, 1}, cmd.ProcessState.ExitCode(), stderr.String())
	require.NotContains(t, string(output)+stderr.String(), "QZ", "a secret was printed")
	created, err := os.ReadDir(cmd.Dir)
	require.NoError(t, err)
	require.Empty(t, created)
	return string(output), cmd.ProcessState.Success()
}

func statusOf(t *testing.T, env []string, args ...string) (r report) {
	t.Helper()
	output, success := status(t, env, slices.Concat(args, []string{"--json"})...)
	require.NoError(t, json.Unmarshal([]byte(output), &r), output)
	require.Equal(t, r.OK, success, output)
	return r
}
