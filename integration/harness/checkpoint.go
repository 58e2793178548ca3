package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// Position is a resume token's _data. A later position is a greater string.
type Position string

// PositionAt returns a position that follows every change made before a
// cluster time, and precedes the others. It is for comparing, not resuming.
func PositionAt(time bson.Timestamp) Position {
	return Position(fmt.Sprintf("82%08X%08X", time.T, time.I))
}

// CheckpointFile returns the path of the cache entry that holds the checkpoint.
func (p *Pipeline) CheckpointFile() string {
	return filepath.Join(p.CacheDir, cmp.Or(p.field("checkpoint_key"), "mongodb_cdc_checkpoint"))
}

// ReadPosition returns the position in a checkpoint file. It fails while there
// is none, and when it catches the file cache in the middle of a write.
func ReadPosition(file string) (Position, error) {
	_, position, err := readCheckpoint(file)
	return position, err
}

func readCheckpoint(file string) (string, Position, error) {
	stored, err := os.ReadFile(file)
	if err != nil {
		return "", "", err
	}
	var checkpoint struct {
		Position Position `json:"_data"`
	}
	if err := json.Unmarshal(stored, &checkpoint); err != nil {
		return "", "", fmt.Errorf("reading the checkpoint %q: %w", stored, err)
	}
	return string(stored), checkpoint.Position, nil
}

// Checkpoint returns the stored JSON and its position, once there is a whole one.
func (p *Pipeline) Checkpoint() (stored string, position Position) {
	p.t.Helper()
	Eventually(p.t, func() (err error) {
		stored, position, err = readCheckpoint(p.CheckpointFile())
		return err
	})
	return stored, position
}

// SetCheckpoint writes the cache entry, for the next start.
func (p *Pipeline) SetCheckpoint(stored string) {
	p.t.Helper()
	require.NoError(p.t, os.WriteFile(p.CheckpointFile(), []byte(stored), 0o600))
}

// WaitCaughtUp waits until the stored position is past every write made so
// far, and returns the accepted messages. No change made so far can follow
// them, so this is also how to see that a message does not come. An
// interleaved copy may still be under way.
func (p *Pipeline) WaitCaughtUp() Messages {
	p.t.Helper()
	want := PositionAt(p.db.Now())
	Eventually(p.t, func() error {
		position, err := ReadPosition(p.CheckpointFile())
		if err == nil && position < want {
			err = fmt.Errorf("the stored position %.18s is before %s; the sink has %v", position, want, p.Sink.Messages())
		}
		return err
	})
	return p.Sink.Messages()
}
