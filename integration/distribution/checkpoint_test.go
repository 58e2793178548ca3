package distribution_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
)

// checkpointCommand returns the command's output, and whether it exited with 0.
func checkpointCommand(t *testing.T, args ...string) (string, bool) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), harness.Binary(t), append([]string{"checkpoint"}, args...)...)
	output, _ := cmd.CombinedOutput()
	require.Contains(t, []int{0, 1}, cmd.ProcessState.ExitCode(), string(output))
	return string(output), cmd.ProcessState.Success()
}

func succeeds(t *testing.T, says string, args ...string) string {
	t.Helper()
	output, success := checkpointCommand(t, args...)
	require.True(t, success, output)
	require.Contains(t, output, says)
	return output
}

func refuses(t *testing.T, says string, args ...string) {
	t.Helper()
	output, success := checkpointCommand(t, args...)
	require.False(t, success, output)
	require.Contains(t, output, says)
}

func requireEmptyCache(t *testing.T, p *harness.Pipeline) {
	t.Helper()
	entries, err := os.ReadDir(p.CacheDir)
	require.NoError(t, err)
	require.Empty(t, entries)
}

func TestCheckpointCommandRespectsTheLease(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	p := db.Pipeline(`{collections: [c], stream_snapshot: true, lease: 2s}`)
	pid := p.LaunchBinary().PID()
	p.WaitConverged("c")
	file, holder := p.ConfigFile(), fmt.Sprintf("/%d/", pid)

	var shown struct {
		Inputs []struct {
			Checkpoint struct{ Lease struct{ Holder string } }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(succeeds(t, "position", "show", file, "--json")), &shown))
	require.Contains(t, shown.Inputs[0].Checkpoint.Lease.Holder, holder)
	text, _ := status(t, nil, file)
	require.Contains(t, text, "held by "+shown.Inputs[0].Checkpoint.Lease.Holder)
	refuses(t, "holds the lease", "reset", file)
	refuses(t, "holds the lease", "accept", file)
	refuses(t, "holds the lease", "rewind", "--to", "2020-01-01T00:00:00Z", file)

	p.Kill()
	succeeds(t, "Waiting up to 2s", "reset", file)
	requireEmptyCache(t, p)
	succeeds(t, "the next start is a fresh one", "show", file)
	refuses(t, "there is no checkpoint", "accept", file)
	requireEmptyCache(t, p)
}

func TestResetRemovesACorruptCheckpointWithItsParts(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	var names []string
	for i := range 700 {
		names = append(names, fmt.Sprintf("%0100d", i))
	}
	p := db.Pipeline(fmt.Sprintf(`{collections: ["%s"]}`, strings.Join(names, `", "`)))
	p.StartBinary()
	p.Stop()
	require.FileExists(t, p.CheckpointFile()+"_part3a")
	require.NoError(t, os.Remove(p.CheckpointFile()+"_part0a"))
	refuses(t, "lost 1 parts", "accept", p.ConfigFile())

	p.SetCheckpoint("nonsense")
	require.NoError(t, os.WriteFile(p.CheckpointFile()+"_backup", nil, 0o600))
	refuses(t, "corrupt", "show", p.ConfigFile())
	succeeds(t, "Nothing is stored", "reset", p.ConfigFile())
	requireEmptyCache(t, p)
}

func TestCheckpointCommandRewindsAndForgetsSchemas(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": "copied"}`)
	p := db.Pipeline(`{collections: [c], stream_snapshot: true}`)
	p.StartBinary()
	p.WaitConverged("c")
	to := time.Unix(int64(db.Now().T)+1, 0)
	harness.Delay(t.Context(), time.Until(to))
	db.Insert("c", `{"_id": "again"}`)
	p.WaitConverged("c")
	p.Stop()
	file := p.ConfigFile()

	stored, position := p.Checkpoint()
	refuses(t, "RFC 3339", "rewind", "--to", "yesterday", file)
	refuses(t, "oplog does not reach", "rewind", "--to", "2020-01-01T00:00:00Z", file)
	refuses(t, "rewind skips no changes", "rewind", "--to", to.Add(time.Hour).Format(time.RFC3339), file)
	unchanged, _ := p.Checkpoint()
	require.Equal(t, stored, unchanged)

	require.Contains(t, stored, `"schema"`)
	succeeds(t, "no schemas", "reset", "--schemas", file)
	narrowed, kept := p.Checkpoint()
	require.NotContains(t, narrowed, `"schema"`)
	require.Equal(t, position, kept)

	for i, from := range []string{stored, fmt.Sprintf(`{"_data": %q}`, position)} {
		p.SetCheckpoint(from)
		succeeds(t, "is back at", "rewind", "--to", to.Format(time.RFC3339), file)
		require.NotContains(t, succeeds(t, "no instance holds it", "show", file), "last event")
		p.Start()
		messages := p.WaitCaughtUp()
		p.Stop()
		require.Len(t, messages.Where("operation", "insert"), 2+i)
		require.Len(t, messages.Where("operation", "read"), 1)
	}
}

func TestAcceptReleasesTheDeletesOfAnotherDeployment(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": "old"}`)
	p := db.Pipeline(`{collections: [c], stream_snapshot: true}`)
	p.StartBinary()
	p.WaitConverged("c")
	p.Stop()
	file := p.ConfigFile()
	succeeds(t, "1 remembered", "show", file)
	succeeds(t, "nothing to accept", "accept", file)

	// The next deployment is formed in a later second than the position.
	harness.Delay(t.Context(), time.Second)
	other := harness.NewPrivateDatabase(t, harness.OneMember).Sibling(db.Name())
	other.Insert("c", `{"_id": "new"}`)
	p.Setf(`{url: %q}`, other.Server.URL())
	refuses(t, "another history", "rewind", "--set", "input.mongodb_cdc.url="+other.Server.URL(), "--to", "2020-01-01T00:00:00Z", file)
	p.StartBinary()
	p.WaitStored(func(s *checkpoint.State) bool { return len(s.FormerUUIDs) > 0 && len(harness.Copies(s)) == 0 })
	p.Stop()
	require.Empty(t, p.Sink.Messages().Where("operation", "delete"))
	require.Contains(t, statusOf(t, nil, file).only(t).problems(), "every delete is held back")
	succeeds(t, `["c"]`, "show", file)

	succeeds(t, "is the source from now on", "accept", file)
	require.True(t, statusOf(t, nil, file).OK)
	p.Start()
	deleted := p.Sink.WaitFor(func(m harness.Message) bool { return m.Operation() == "delete" })
	require.Contains(t, deleted.Key(), "old")
}

func TestCheckpointCommandAsksWhichInput(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := writeFile(t, t.TempDir(), "pipeline.yaml", `
input:
  broker:
    inputs:
      - {label: one, mongodb_cdc: {url: "mongodb://127.0.0.1:1", database: d, collections: [a], checkpoint_cache: c, checkpoint_key: one}}
      - {label: two, mongodb_cdc: {url: "mongodb://127.0.0.1:1", database: d, collections: [b], checkpoint_cache: c, checkpoint_key: two}}
output: {drop: {}}
cache_resources: [{label: c, file: {directory: %q}}]`, dir)
	one, two := writeFile(t, dir, "one", "x"), writeFile(t, dir, "two", "x")
	refuses(t, "--input", "reset", file)
	refuses(t, `"three"`, "reset", "--input", "three", file)
	succeeds(t, `"two"`, "reset", "--input", "two", file)
	require.FileExists(t, one)
	require.NoFileExists(t, two)
}
