package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

var buildBinary = sync.OnceValues(func() (string, error) {
	dir, err := os.MkdirTemp("", "mongocdc-binary-")
	if err != nil {
		return "", err
	}
	atExit(func() error { return os.RemoveAll(dir) })
	path := filepath.Join(dir, "mongocdc")
	// Without debug information it links in half the time.
	build := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "github.com/mongocdc/mongocdc/cmd/mongocdc")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building mongocdc: %w\n%s", err, output)
	}
	return path, nil
})

// Binary returns the path of cmd/mongocdc, built once for the package and
// without the race detector.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := buildBinary()
	require.NoError(t, err)
	return path
}

// Process is the real binary on a configuration of the test's own, such as a
// shipped example. It can be started again after it has ended.
type Process struct {
	*Observer
	// Dir is the working directory, empty at first.
	Dir string
	// Env holds NAME=value pairs on top of this process's environment.
	// HTTP_ADDRESS is set to Address.
	Env []string

	args  []string
	child *localserver.Process // nil before the first Start
}

// NewProcess prepares "mongocdc args...". Paths in args must be absolute: see
// Example.
func NewProcess(t testing.TB, env []string, args ...string) *Process {
	t.Helper()
	p := &Process{Observer: newObserver(t), Dir: t.TempDir(), Env: env, args: args}
	t.Cleanup(p.Kill)
	return p
}

// Example returns the absolute path of a file in config/examples.
func Example(t testing.TB, name string) string {
	t.Helper()
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	require.NoError(t, err)
	return filepath.Join(filepath.Dir(string(goMod)), "config", "examples", name)
}

// Env returns the variables that point a shipped example at a collection of db.
func (db *Database) Env(collection string) []string {
	return []string{"MONGO_URL=" + db.Server.URL(), "MONGO_DATABASE=" + db.Name(), "MONGO_COLLECTION=" + collection}
}

// Start starts the process and waits until it is ready.
func (p *Process) Start() {
	p.t.Helper()
	p.Launch()
	p.awaitReady()
}

func (p *Process) awaitReady() {
	p.t.Helper()
	Eventually(p.t, func() error {
		select {
		case <-p.child.Done():
			p.t.Fatalf("mongocdc ended before it was ready: %v", p.Wait())
		default:
		}
		return p.Ready()
	})
}

// Launch is Start without the wait.
func (p *Process) Launch() {
	p.t.Helper()
	cmd := exec.Command(Binary(p.t), p.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.Dir, &p.log, &p.log
	cmd.Env = append(append(cmd.Environ(), "HTTP_ADDRESS="+p.Address()), p.Env...)
	var err error
	p.child, err = localserver.StartProcess(cmd)
	require.NoError(p.t, err)
}

// PID returns the process id.
func (p *Process) PID() int { return p.child.PID() }

// Wait waits until the process ends by itself. It returns nil for exit status 0.
func (p *Process) Wait() error { return p.child.Wait() }

// Terminate sends SIGTERM and waits. It returns nil for exit status 0.
func (p *Process) Terminate() error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	return p.child.Terminate(ctx)
}

// Kill sends SIGKILL, if the process is running, and waits.
func (p *Process) Kill() {
	if p.child != nil {
		p.child.Kill()
	}
}
