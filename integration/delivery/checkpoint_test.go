package delivery_test

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestAnUnusableCheckpointIsNeverAFreshStart(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 1}`)
	other := pipeline(db.Sibling(db.Name()+"_other"), `{}`)
	other.Mark()
	foreign, position := other.Checkpoint()
	inADay := shifted(position, 24*time.Hour)

	for stored, cause := range map[string]string{
		`not JSON`:          "is corrupt",
		`{"_data": "nope"}`: "not a resume token",
		``:                  "empty or cut short, and its backup",
		foreign:             "belongs to database",
		inADay:              "belongs to another deployment",
	} {
		p := pipeline(db, `{stream_snapshot: true}`)
		p.SetCheckpoint(stored)
		requireRefused(t, p, cause)
		kept, err := os.ReadFile(p.CheckpointFile())
		require.NoError(t, err)
		require.Equal(t, stored, string(kept))
	}
}

// So it is after a restore into a new replica set, and the server does not object.
func TestAPositionFromBeforeTheReplicaSetIsLost(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 1}`)
	p := pipeline(db, `{}`)
	p.Mark()
	_, position := p.Checkpoint()
	p.SetCheckpoint(shifted(position, -24*time.Hour))
	requireRefused(t, p, "the replica set was formed later")

	p.Set(`{stream_snapshot: true}`)
	p.Start()
	require.Equal(t, "gap", p.Sink.WaitCount(1)[0].Meta["snapshot_reason"])
}

// shifted returns a bare resume token like position, at that distance from now.
func shifted(position harness.Position, by time.Duration) string {
	return fmt.Sprintf(`{"_data": "82%08X%s"}`, time.Now().Add(by).Unix(), position[10:])
}

func TestACacheThatCannotBeReadIsRetried(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 0}`)
	p := pipeline(db, `{stream_snapshot: true}`)
	p.Start()
	p.WaitCopied()
	p.Stop()
	db.Insert("c", `{"_id": 1}`)

	// A link to a folder cannot be read, and can be replaced in one step.
	entry, aside := p.CheckpointFile(), p.CheckpointFile()+".aside"
	require.NoError(t, os.Rename(entry, aside))
	require.NoError(t, os.Symlink(t.TempDir(), entry))
	require.NoError(t, p.Launch())
	p.WaitLog("cannot read the checkpoint")
	require.Error(t, p.Ready())

	require.NoError(t, os.Rename(aside, entry))
	require.Equal(t, []string{"read", "insert"}, p.WaitCaughtUp().Meta("operation"))
}

func TestATornCheckpointResumesAndADeletedOneStartsOver(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 0}`)
	p := pipeline(db, `{stream_snapshot: true}`)
	p.RunFor(1)
	for id := 1; id <= 2; id++ {
		stored, _ := p.Checkpoint()
		p.SetCheckpoint(stored[:(id-1)*len(stored)/2]) // nothing, and then half
		db.Insert("c", harness.Numbered(id))
		p.Start()
		p.WaitCaughtUp()
		p.Stop()
	}
	require.Equal(t, keys(0, 3), p.Sink.Messages().Meta("document_key"))
	p.WaitLog("Resuming", "from the backup of the torn checkpoint")

	require.NoError(t, os.Remove(p.CheckpointFile()))
	p.Start()
	require.Equal(t, keys(0, 3), p.WaitCopied()[3:].Where("operation", "read").Meta("document_key"))
}

func TestABareResumeTokenResumesWithoutACopy(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 0}`)
	// Another connector's stream has its own scope and options.
	theirs, err := db.Collection("c").Watch(t.Context(), bson.A{})
	require.NoError(t, err)
	defer theirs.Close(t.Context())
	db.Insert("c", `{"_id": 1}`, `{"_id": 2}`)
	require.True(t, theirs.Next(t.Context()), theirs.Err())

	p := pipeline(db, `{stream_snapshot: true}`)
	p.SetCheckpoint(theirs.ResumeToken().String())
	p.Start()
	require.Equal(t, keys(2, 3), p.WaitCaughtUp().Meta("document_key"))
}

func init() {
	service.MustRegisterCache("hangs_after_start", service.NewConfigSpec(), func(*service.ParsedConfig, *service.Resources) (service.Cache, error) {
		return &hangingCache{}, nil
	})
}

// hangingCache takes the two writes of the first checkpoint, and answers no more.
type hangingCache struct {
	service.Cache
	writes int
}

func (*hangingCache) Get(context.Context, string) ([]byte, error) { return nil, service.ErrKeyNotFound }

func (c *hangingCache) Set(ctx context.Context, _ string, _ []byte, _ *time.Duration) error {
	if c.writes++; c.writes > 2 {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (*hangingCache) Close(context.Context) error { return nil }

func TestASlowCacheHoldsUpNeitherMessagesNorShutdown(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{checkpoint_write_timeout: 1s, lease: 0s}`)
	p.Overrides = `cache_resources: [{label: checkpoints, hangs_after_start: {}}]`
	p.Start()
	db.Insert("c", `{"_id": 0}`)
	p.WaitLog("cannot write the checkpoint", "messages still flow")
	require.Positive(t, p.Metric("mongodb_cdc_errors_total", `kind="checkpoint"`))

	db.Insert("c", `{"_id": 1}`)
	p.Sink.WaitCount(2)
	p.Stop()
	p.WaitLog("the next start repeats")
}
