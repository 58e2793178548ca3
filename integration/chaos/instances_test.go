package chaos_test

import (
	"errors"
	"os"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// The faults that take two instances. Between faults only r.pipeline runs.

// kill also evicts the lease, which spares the next start the wait.
func (r *run) kill() {
	r.pipeline.Kill()
	require.NoError(r.t, os.RemoveAll(r.pipeline.CheckpointFile()+"_lease"))
	require.NoError(r.t, os.RemoveAll(r.pipeline.CheckpointFile()+"_lease_claim"))
}

// addStandby starts the second instance. It returns the first, and makes the
// second the run's pipeline.
func (r *run) addStandby() (holder *harness.Pipeline) {
	r.pipeline.WaitHolds()
	r.spare.StartBinary()
	r.pipeline, r.spare = r.spare, r.pipeline
	return r.spare
}

func (r *run) handOver() {
	r.addStandby().Stop()
	r.pipeline.WaitHolds()
}

func (r *run) killHolder() {
	r.addStandby().Kill()
	r.pipeline.WaitHolds()
}

// freezeHolder thaws the holder once its successor has delivered newer changes,
// so what it was about to send lands on top of those.
func (r *run) freezeHolder() {
	holder := r.addStandby()
	_, stored := holder.Checkpoint()
	thaw := holder.Freeze()
	r.pipeline.WaitHolds()
	r.watcher.late.Store(&span{from: stored, before: harness.PositionAt(r.db.Now())})
	r.awaitWrite(r.db.Client())
	thaw()
	holder.Stop()
	r.awaitReplay()
}

// awaitReplay waits until the stored position has gone back, if that is asked for.
func (r *run) awaitReplay() {
	harness.Eventually(r.t, func() error {
		if _, err := os.Stat(r.pipeline.CheckpointFile() + "_replay"); err == nil {
			return errors.New("a replay is still asked for")
		}
		return nil
	})
}

// logged counts the lines of both instances that hold a text.
func (r *run) logged(text string) int {
	return strings.Count(r.pipeline.Logs(), text) + strings.Count(r.spare.Logs(), text)
}
