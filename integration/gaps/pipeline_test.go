package gaps_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// smallBatches makes a copy of a few hundred documents take many batches.
const smallBatches = `{read_batch_size: 10, checkpoint_limit: 10}`

var longAgo = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// order is a document that last changed long ago.
func order(i int) any { return bson.D{{Key: "_id", Value: i}, {Key: "updatedAt", Value: longAgo}} }

// touch is an update that keeps updatedAt current.
const touch = `{"$currentDate": {"updatedAt": true}, "$inc": {"version": 1}}`

func key(id int) string { return fmt.Sprintf(`{"_id":{"$numberInt":"%d"}}`, id) }

func keys(ids ...int) (all []string) {
	for _, id := range ids {
		all = append(all, key(id))
	}
	return all
}

// keysOf returns the document_key of each message with this operation.
func keysOf(messages harness.Messages, operation string) []string {
	return messages.Where("operation", operation).Meta("document_key")
}

// pipeline adds to the harness's what tests of copies need.
type pipeline struct {
	*harness.Pipeline
	t *testing.T
}

func newPipeline(t *testing.T, db *harness.Database, fields ...string) *pipeline {
	t.Helper()
	p := &pipeline{Pipeline: db.Pipeline(`{collections: [orders], read_max_wait: 250ms}`), t: t}
	for _, more := range fields {
		p.Set(more)
	}
	return p
}

func (s *scene) pipeline(fields ...string) *pipeline { return newPipeline(s.t, s.Database, fields...) }

func (p *pipeline) stored() *checkpoint.Checkpoint {
	p.t.Helper()
	text, _ := p.Checkpoint()
	c, err := checkpoint.Decode([]byte(text))
	require.NoError(p.t, err)
	return c
}

// waitStored waits until the stored checkpoint is as described.
func (p *pipeline) waitStored(description string, is func(*checkpoint.Checkpoint) bool) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		if c := p.stored(); !is(c) {
			return fmt.Errorf("want a checkpoint %s; have %+v", description, c.State)
		}
		return nil
	})
}

// settle waits until every change is delivered and no copy, sweep or key check is left.
func (p *pipeline) settle() {
	p.t.Helper()
	p.WaitCaughtUp()
	p.waitStored("with no work left", func(c *checkpoint.Checkpoint) bool {
		sweeps := slices.ContainsFunc(c.Namespaces(), func(ns cdc.Namespace) bool { return c.Collections[ns].Sweep.Due() })
		return len(c.AllJobs()) == 0 && !sweeps
	})
}

// command runs "mongocdc checkpoint" on the configuration that the binary last ran.
func (p *pipeline) command(name string) string {
	p.t.Helper()
	output, err := exec.CommandContext(p.t.Context(), harness.Binary(p.t), "checkpoint", name, p.ConfigFile()).CombinedOutput()
	require.NoError(p.t, err, string(output))
	return string(output)
}

// runBinary is run with the real binary.
func (p *pipeline) runBinary() harness.Messages {
	p.t.Helper()
	return p.runWith(p.StartBinary)
}

// run starts, settles and stops the pipeline, and returns what that delivered.
func (p *pipeline) run() harness.Messages {
	p.t.Helper()
	return p.runWith(p.Start)
}

func (p *pipeline) runWith(start func()) harness.Messages {
	p.t.Helper()
	before := len(p.Sink.Messages())
	start()
	p.settle()
	p.Stop()
	return p.Sink.Messages()[before:]
}

// killMidCopy runs the binary until a new copy has stored the progress of some
// 50 documents, kills it there, and returns how many they were. It needs
// smallBatches, and the copy's must be the only messages.
func (p *pipeline) killMidCopy() (delivered int) {
	p.t.Helper()
	before := len(p.Sink.Messages())
	p.Sink.BlockAfter(before + 50)
	p.StartBinary()
	p.Sink.WaitBlocked()
	delivered = len(p.Sink.Messages()) - before
	p.waitStored("part-way through a copy", func(c *checkpoint.Checkpoint) bool {
		return len(harness.Copies(&c.State)) > 0 && harness.Copies(&c.State)[0].Done == int64(delivered)
	})
	p.Kill()
	p.Sink.Release()
	return delivered
}

func (p *pipeline) waitMetric(least float64, name string, labels ...string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		if have := p.Metric(name, labels...); have < least {
			return fmt.Errorf("want %s%v to reach %v; have %v", name, labels, least, have)
		}
		return nil
	})
}

// valve is a sink that takes a batch only when the test lets it.
type valve chan struct{}

func (p *pipeline) closeValve() valve {
	v := make(valve)
	p.Sink.Decide(func(ctx context.Context, _ harness.Messages) harness.Verdict {
		select {
		case <-v:
		case <-ctx.Done():
		case <-p.t.Context().Done():
		}
		return harness.Accept()
	})
	return v
}

// passUntil lets one batch through at a time, until enough says so.
func (v valve) passUntil(t *testing.T, enough func() bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		if enough() {
			return nil
		}
		select {
		case v <- struct{}{}:
		default:
		}
		return errors.New("the batches so far have not brought what is awaited")
	})
}

// control is the body of a gap, snapshot_start or snapshot_end event.
type control struct {
	Operation, Database, Collection string

	Start, End      time.Time
	Action          string
	RecoversDeletes bool `json:"recovers_deletes"`

	Reason, Backfill string
	Complete         bool
	StartedAt        json.RawMessage `json:"started_at"`
}

func controlOf(t *testing.T, m harness.Message) (c control) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(m.Body), &c))
	return c
}

// only returns the one control event with this operation.
func only(t *testing.T, messages harness.Messages, operation string) control {
	t.Helper()
	found := messages.Where("operation", operation)
	require.Len(t, found, 1, operation)
	return controlOf(t, found[0])
}

// outline lists the operations, with each run of one kind as one.
func outline(messages harness.Messages) []string { return slices.Compact(messages.Meta("operation")) }
