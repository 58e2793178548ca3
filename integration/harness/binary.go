package harness

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
)

// remoteSink is the output by which the binary reaches a Sink. An HTTP output
// could only fail a batch as a whole. This posts the batch as one array, reads
// a verdict for each message, and rejects those that failed.
const remoteSink = `
reject_errored: {drop: {}}
processors:
  - branch:
      request_map: 'root = {"Body": content().encode("base64"), "Meta": @}'
      processors:
        - archive: {format: json_array}
        - http: {url: %q, verb: POST, timeout: 24h, retries: 0}
        - unarchive: {format: json_array}
      result_map: 'root = if this.Rejected { throw("rejected by the sink") }'
`

// StartBinary runs the pipeline as the real binary, and waits until it is
// ready. Each batch costs the binary a few copies on its way to the sink, so
// measure memory with another output: see Overrides.
func (p *Pipeline) StartBinary() {
	p.t.Helper()
	p.LaunchBinary().awaitReady()
}

// LaunchBinary is StartBinary without the wait.
func (p *Pipeline) LaunchBinary() *Process {
	p.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	server := httptest.NewServer(p.Sink.handler(ctx))
	config := p.config(fmt.Sprintf(remoteSink, server.URL), p.MaxInFlight) + fmt.Sprintf("http: {address: %q}\n", p.Address())
	process := &Process{Observer: p.Observer, Dir: p.workDir, args: []string{"run", p.ConfigFile()}}
	p.run = &binaryRun{process: process, closeSink: func() {
		cancel()
		server.Close()
	}}
	require.NoError(p.t, os.WriteFile(p.ConfigFile(), []byte(config), 0o600))
	process.Launch()
	return process
}

// ConfigFile returns the path of the configuration that the binary last ran.
func (p *Pipeline) ConfigFile() string { return filepath.Join(p.workDir, "pipeline.yaml") }

// Kill ends the binary with SIGKILL. The batches that the sink holds at that
// moment are lost.
func (p *Pipeline) Kill() {
	p.t.Helper()
	running, ok := p.run.(*binaryRun)
	require.True(p.t, ok, "only a pipeline started by StartBinary can be killed")
	p.run = nil
	running.process.Kill()
	running.closeSink()
}

// Freeze sends the binary SIGSTOP. The batches that the sink holds go on.
func (p *Pipeline) Freeze() (thaw func()) {
	p.t.Helper()
	running, ok := p.run.(*binaryRun)
	require.True(p.t, ok, "only a pipeline started by StartBinary can be frozen")
	require.NoError(p.t, running.process.child.Freeze())
	return func() { require.NoError(p.t, running.process.child.Thaw()) }
}

type binaryRun struct {
	process   *Process
	closeSink func() // returns once no batch of this run can land any more
}

func (r *binaryRun) stop() error {
	defer r.closeSink()
	return r.process.Terminate()
}

// handler serves remoteSink until ctx ends.
func (s *Sink) handler(ctx context.Context) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var posted []struct {
			Body []byte
			Meta map[string]any
		}
		if err := json.NewDecoder(r.Body).Decode(&posted); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		batch := make(Messages, len(posted))
		for i, m := range posted {
			batch[i] = newMessage(m.Body, m.Meta)
		}
		verdict := s.receive(ctx, batch)
		answers := make([]struct{ Rejected bool }, len(batch))
		for i := range answers {
			answers[i].Rejected = verdict.rejects(i)
		}
		_ = json.NewEncoder(w).Encode(answers) // fails only when the binary is gone
	}
}
