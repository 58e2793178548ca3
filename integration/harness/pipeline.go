package harness

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"gopkg.in/yaml.v3"
)

// Pipeline is a mongodb_cdc input that feeds a Sink, with its checkpoint in a
// file cache. It can be stopped, changed and started again, in this process or
// as the real binary. Set its fields before a start.
type Pipeline struct {
	// Observer shows the log of every run, and the HTTP API of the current one.
	*Observer
	Sink    *Sink
	Replica *Replica

	// MaxInFlight is how many batches the sink is given at once. The default is 1.
	MaxInFlight int
	// Batching is the output's batching policy in YAML, such as "{count: 10}".
	Batching string
	// ShutdownTimeout bounds a Stop. Lower it to stop behind a blocked sink.
	ShutdownTimeout time.Duration
	// Overrides is YAML whose top-level sections replace the harness's own:
	// "output", "pipeline", "logger" or "cache_resources" (label "checkpoints").
	Overrides string
	// CacheDir is the file cache's folder.
	CacheDir string

	t       testing.TB
	db      *Database
	workDir string // the binary's
	fields  map[string]any
	run     run // nil while stopped
}

// run is one life of a pipeline.
type run interface {
	// stop shuts it down gracefully, and then frees what it holds.
	stop() error
}

// Pipeline returns a pipeline, not yet started, whose input has the given YAML
// fields. Unless they say otherwise, url and database lead to db, app_name is
// db's name, and a checkpoint is written every 100 ms. Unless they set
// lease, a start does not wait for that of a run that was killed.
func (db *Database) Pipeline(fields string) *Pipeline {
	db.t.Helper()
	p := &Pipeline{
		Observer:        newObserver(db.t),
		Sink:            &Sink{t: db.t},
		MaxInFlight:     1,
		ShutdownTimeout: Patience,
		CacheDir:        db.t.TempDir(),
		t:               db.t,
		db:              db,
		workDir:         db.t.TempDir(),
		fields: map[string]any{
			"url":                 db.Server.URL(),
			"database":            db.Name(),
			"app_name":            db.Name(),
			"checkpoint_cache":    "checkpoints",
			"checkpoint_interval": "100ms",
		},
	}
	p.Replica = &Replica{p: p, collections: map[string]map[string]bson.Raw{}}
	p.Set(fields)
	db.t.Cleanup(func() {
		if _, ok := p.run.(*binaryRun); ok {
			p.Kill()
		} else if p.run != nil {
			p.Sink.Decide(nil)
			p.Sink.Release()
			p.Stop()
		}
	})
	return p
}

// Twin returns another instance of the pipeline as it is now, not yet started,
// with the same cache and Sink. The pipeline must set lease.
func (p *Pipeline) Twin() *Pipeline {
	p.t.Helper()
	require.Contains(p.t, p.fields, "lease")
	twin := p.db.Pipeline("")
	twin.Sink, twin.Replica, twin.CacheDir, twin.fields = p.Sink, p.Replica, p.CacheDir, maps.Clone(p.fields)
	twin.MaxInFlight, twin.Batching, twin.ShutdownTimeout, twin.Overrides = p.MaxInFlight, p.Batching, p.ShutdownTimeout, p.Overrides
	return twin
}

// Holds reports whether this instance holds the lease.
func (p *Pipeline) Holds() bool { return p.Metric("mongodb_cdc_lease_held") == 1 }

// WaitHolds waits until this instance holds the lease.
func (p *Pipeline) WaitHolds() {
	p.t.Helper()
	Eventually(p.t, func() error {
		if !p.Holds() {
			return errors.New("the instance does not hold the lease")
		}
		return nil
	})
}

// Set replaces top-level fields of the input, from the next start on. A field
// set to null is removed.
func (p *Pipeline) Set(fields string) {
	p.t.Helper()
	maps.Copy(p.fields, p.parse(fields))
	maps.DeleteFunc(p.fields, func(_ string, value any) bool { return value == nil })
}

// Setf is Set with formatting. %q makes a YAML string.
func (p *Pipeline) Setf(format string, args ...any) {
	p.t.Helper()
	p.Set(fmt.Sprintf(format, args...))
}

// Stop shuts the pipeline down gracefully, which must succeed. The binary gets
// SIGTERM.
func (p *Pipeline) Stop() {
	p.t.Helper()
	require.NoError(p.t, p.TryStop())
}

// TryStop is Stop for a shutdown that may have to be forced. It returns the
// stream's error or the binary's exit status.
func (p *Pipeline) TryStop() error {
	p.t.Helper()
	require.NotNil(p.t, p.run, "the pipeline is not running")
	running := p.run
	p.run = nil
	return running.stop()
}

// config returns the whole pipeline in YAML. sink is the output that leads to
// the Sink, and copies is how many of it run side by side.
func (p *Pipeline) config(sink string, copies int) string {
	p.t.Helper()
	require.Nil(p.t, p.run, "the pipeline is already running")
	if _, set := p.fields["lease"]; !set {
		// The last run has ended, if only by SIGKILL. A short lease would spare the wait
		// too, but a loaded machine would lose it now and then, and repeat messages.
		_ = os.Remove(p.CheckpointFile() + "_lease") // there may be none
		_ = os.Remove(p.CheckpointFile() + "_lease_claim")
	}
	config := p.parse(fmt.Sprintf(`
cache_resources: [{label: checkpoints, file: {directory: %q}}]
pipeline: {threads: 1}
metrics: {json_api: {}}
shutdown_timeout: %v
`, p.CacheDir, p.ShutdownTimeout))
	config["input"] = map[string]any{"mongodb_cdc": p.fields}
	config["output"] = map[string]any{"broker": map[string]any{
		"pattern": "greedy", "copies": copies, "outputs": []any{p.parse(sink)}, "batching": p.parse(p.Batching),
	}}
	maps.Copy(config, p.parse(p.Overrides))
	text, err := yaml.Marshal(config)
	require.NoError(p.t, err)
	return string(text)
}

func (p *Pipeline) parse(text string) map[string]any {
	p.t.Helper()
	fields := map[string]any{}
	require.NoError(p.t, yaml.Unmarshal([]byte(text), &fields), text)
	return fields
}

// field returns a string field of the input, or "" if it is not set.
func (p *Pipeline) field(name string) string {
	value, _ := p.fields[name].(string)
	return value
}
