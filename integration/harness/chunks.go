package harness

import (
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/mongodb"
)

const lockTimeout = 24

// MoveChunk moves the chunk that holds key, given in Extended JSON, to a shard.
// A busy shard gives up a move rather than wait for a lock, so it is asked again.
func (db *Database) MoveChunk(collection, key, shard string) {
	db.t.Helper()
	command := Doc(db.t, fmt.Sprintf(`{"moveChunk": "%s.%s", "find": %s, "to": %q}`, db.Name(), collection, key, shard))
	Eventually(db.t, func() error {
		err := db.Sibling("admin").RunCommand(db.t.Context(), command).Err()
		if !mongodb.HasCode(err, lockTimeout) {
			require.NoError(db.t, err)
		}
		return err
	})
}
