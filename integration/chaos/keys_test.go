package chaos_test

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
)

// The faults that the remembered keys must make up for. Keys that are lost while
// their deletes are due are lost for good, so these faults keep those two apart.

// awaitKeys waits until the stored keys are whole and, if idle is set, nothing is due of them.
func (r *run) awaitKeys(idle bool) {
	harness.Eventually(r.t, func() error {
		stored, _ := r.pipeline.Checkpoint()
		c, err := checkpoint.Decode([]byte(stored))
		if err != nil {
			return err
		}
		busy := len(c.AllJobs()) > 0
		for _, coll := range c.Collections {
			busy = busy || coll.Sweep.Due()
		}
		if !c.Keys.Whole() || idle && busy {
			return errors.New("the keys are incomplete or in use: " + stored)
		}
		return nil
	})
}

func (r *run) evictKeys() {
	r.pipeline.WaitCaughtUp()
	r.awaitKeys(true)
	r.kill()
	entries, err := filepath.Glob(r.pipeline.CheckpointFile() + "_keys*")
	require.NoError(r.t, err)
	require.NotEmpty(r.t, entries)
	for _, entry := range entries {
		require.NoError(r.t, os.Remove(entry))
	}
	const rebuilt = "The remembered keys are complete"
	before := r.logged(rebuilt)
	r.pipeline.StartBinary()
	harness.Eventually(r.t, func() error {
		if r.logged(rebuilt) == before {
			return errors.New("the keys are not listed anew")
		}
		return nil
	})
	r.awaitKeys(false)
}

// replaceCollection has $out take a group of documents away, with no delete event.
func (r *run) replaceCollection() {
	r.awaitKeys(false)
	r.writer.paused.Lock()
	defer r.writer.paused.Unlock()
	collection := collections[r.random.IntN(len(collections))]
	stages := bson.A{bson.M{"$match": bson.M{"group": bson.M{"$ne": r.random.Int64N(groups)}}}, bson.M{"$out": collection}}
	harness.Eventually(r.t, func() error {
		_, err := r.db.Collection(collection).Aggregate(r.t.Context(), stages)
		return err
	})
	r.copying = true
}
