package gaps_test

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestTheExampleHealsItsMirror(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 4, order)
	// Remembered keys would leave no delete for the example's known_keys to find.
	process := harness.NewProcess(t, s.Env("orders"), "run", "--set", "input.mongodb_cdc.remembered_keys=0", harness.Example(t, "gap-repair.yaml"))
	mirror := filepath.Join(process.Dir, "mirror")
	require.NoError(t, os.Mkdir(mirror, 0o700))
	waitVersions := func(want map[string]int) {
		harness.Eventually(t, func() error {
			files, err := filepath.Glob(filepath.Join(mirror, "*"))
			require.NoError(t, err)
			have := map[string]int{}
			for _, file := range files {
				var row struct {
					Key      string
					Document struct{ Version int }
				}
				text, err := os.ReadFile(file)
				if err = errors.Join(err, json.Unmarshal(text, &row)); err != nil {
					return err
				}
				have[row.Key] = row.Document.Version
			}
			if !maps.Equal(want, have) {
				return fmt.Errorf("want %v; the mirror has %v", want, have)
			}
			return nil
		})
	}
	process.Start()
	s.Delete("orders", `{"_id": 0}`)
	waitVersions(map[string]int{key(1): 0, key(2): 0, key(3): 0})
	require.NoError(t, process.Terminate())

	// This write leaves the document's date as it was, and its fields out of alphabetical order.
	s.Update("orders", `{"_id": 3}`, `{"$set": {"version": 7, "z": {"b": 1.0, "a": 2}}}`)
	s.Update("orders", `{"_id": 1}`, touch)
	s.Delete("orders", `{"_id": 2}`)
	s.RollOplog()
	process.Start()
	waitVersions(map[string]int{key(1): 1, key(3): 7})
	text, err := os.ReadFile(filepath.Join(mirror, fmt.Sprintf("%x.json", sha256.Sum256([]byte(key(3))))))
	require.NoError(t, err)
	require.Contains(t, string(text), `"z":{"b":1.0,"a":2}`)
	process.WaitLog("Checked the 3 known keys, and emitted a delete for 1 of them")
	require.NotContains(t, process.Logs(), "level=error")
}
