package harness

import (
	"errors"
	"io"
	"net/http"
	"os/exec"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// Request posts a body to /requests, and returns the status and the reply.
func (o *Observer) Request(body string) (status int, reply string) {
	o.t.Helper()
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post("http://"+o.Address()+"/requests", "application/json", strings.NewReader(body))
	require.NoError(o.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(o.t, err)
	return response.StatusCode, string(text)
}

// ExitCode waits until the binary ends by itself, and returns its exit status.
func (p *Pipeline) ExitCode() int {
	p.t.Helper()
	running, ok := p.run.(*binaryRun)
	require.True(p.t, ok, "only a pipeline started by LaunchBinary has an exit status")
	code := running.process.ExitCode()
	p.run = nil
	running.closeSink()
	return code
}

// ExitCode is Wait that gives the exit status, and fails the test after Patience.
func (p *Process) ExitCode() int {
	p.t.Helper()
	select {
	case <-p.child.Done():
	case <-time.After(Patience):
		p.t.Fatalf("mongocdc has not ended after %v", Patience)
	}
	err := p.Wait()
	if exit, failed := errors.AsType[*exec.ExitError](err); failed {
		return exit.ExitCode()
	}
	require.NoError(p.t, err)
	return 0
}
