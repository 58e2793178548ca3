package distribution_test

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
)

const checkout = "../.."

// run returns the output of a command that must succeed.
func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return string(output)
}

// runMainJob has a binary print a document and a change, in an empty folder.
func runMainJob(t *testing.T, binary string) {
	db, dir := harness.NewDatabase(t, harness.OneMember), t.TempDir()
	db.Insert("orders", `{"_id": 1}`)
	log, err := os.Create(filepath.Join(dir, "output"))
	require.NoError(t, err)
	defer log.Close()
	cmd := exec.Command(binary, "run", harness.Example(t, "stdout.yaml"))
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	cmd.Env = append(db.Env("orders"), "HTTP_ADDRESS=127.0.0.1:0")
	process, err := localserver.StartProcess(cmd)
	require.NoError(t, err)
	defer process.Kill()
	await := func(text string) {
		harness.Eventually(t, func() error {
			if output, _ := os.ReadFile(log.Name()); !strings.Contains(string(output), text) {
				return fmt.Errorf("no %s in:\n%s", text, output)
			}
			return nil
		})
	}

	await(`"document":{"_id":1},"operation":"read"`)
	db.Insert("orders", `{"_id": 2}`)
	await(`"document":{"_id":2},"operation":"insert"`)
	require.NoError(t, process.Terminate(t.Context()))
}

func TestGoInstallGivesABinaryThatKnowsItsVersion(t *testing.T) {
	t.Parallel()
	bin := t.TempDir()
	run(t, checkout, []string{"GOBIN=" + bin}, "go", "install", "./cmd/mongocdc")
	binary := filepath.Join(bin, "mongocdc")

	info, err := buildinfo.ReadFile(binary)
	require.NoError(t, err)
	require.NotEmpty(t, info.Main.Version)
	assert.Contains(t, run(t, bin, nil, binary, "--version"), "Version: "+info.Main.Version+"\n")
	runMainJob(t, binary)
}

// buildDistribution builds the nth program of docs/install.md, with the go.mod that it gives.
func buildDistribution(t *testing.T, n int) (binary string) {
	manual, err := os.ReadFile(filepath.Join(checkout, "docs", "install.md"))
	require.NoError(t, err)
	program, _, _ := strings.Cut(strings.Split(string(manual), "```go\n")[n], "```")
	clone, err := filepath.Abs(checkout)
	require.NoError(t, err)
	sums, err := os.ReadFile(filepath.Join(checkout, "go.sum"))
	require.NoError(t, err)

	// In place of "go mod tidy", which needs the network: -mod=mod and our checksums.
	dir, offline := t.TempDir(), []string{"GOPROXY=off", "GOFLAGS=-mod=mod", "GOWORK=off"}
	writeFile(t, dir, "main.go", "%s", program)
	writeFile(t, dir, "go.sum", "%s", sums)
	run(t, dir, offline, "go", "mod", "init", "example.com/connect")
	run(t, dir, offline, "go", "mod", "edit", "-require=github.com/mongocdc/mongocdc@v0.0.0", "-replace=github.com/mongocdc/mongocdc="+clone)
	run(t, dir, offline, "go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", "connect")
	return filepath.Join(dir, "connect")
}

func TestCustomDistributionTakesChosenComponentsAndTheCommands(t *testing.T) {
	t.Parallel()
	binary, dir := buildDistribution(t, 2), t.TempDir()
	components := run(t, dir, nil, binary, "list", "inputs", "outputs", "processors", "caches", "metrics")
	assert.Regexp(t, "(?s)- mongodb_cdc\n.*- redpanda\n.*- mongodb\n", components)
	assert.NotRegexp(t, "redis|prometheus|outbox|audit", components)

	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("orders", `{"_id": 1}`)
	const pipeline = `
input: {mongodb_cdc: {url: %q, database: %s, collections: [orders], checkpoint_cache: c, %s}}
output: {redpanda: {seed_brokers: [127.0.0.1:1], topic: t}}
cache_resources: [{label: c, mongodb: {url: %[1]q, database: %[2]s, collection: checkpoints}}]`
	assert.Contains(t, run(t, dir, nil, binary, "status", writeFile(t, dir, "good.yaml", pipeline, db.Server.URL(), db.Name(), "")), "No problems found")
	twice := writeFile(t, dir, "twice.yaml", pipeline, db.Server.URL(), db.Name(), "exclude_fields: {orders: [a], orders: [b]}")
	for _, command := range []string{"lint", "run"} {
		output, err := exec.CommandContext(t.Context(), binary, command, twice).CombinedOutput()
		require.Error(t, err)
		assert.Contains(t, string(output), "already defined", command)
	}
}

func TestCustomDistributionNeedsOneImport(t *testing.T) {
	t.Parallel()
	binary := buildDistribution(t, 1)
	components := run(t, ".", nil, binary, "list", "inputs", "outputs", "processors", "caches", "metrics")
	assert.Equal(t, 1, strings.Count(components, "mongo"), components)
	assert.NotRegexp(t, "redpanda|redis|prometheus", components)
	runMainJob(t, binary)
}
