package gaps_test

import (
	"crypto/sha512"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
)

const (
	// bulkyDocuments of bulky fill a few pieces under severalPieces, or just one if the cache is slow.
	bulkyDocuments = 300
	severalPieces  = `{stream_snapshot: true, read_batch_size: 30, checkpoint_limit: 30}`
	everyTenth     = `{"n": {"$mod": [10, 0]}}`
)

// bulky is a document with a long key that shares nothing with the others.
func bulky(i int) any {
	return fmt.Sprintf(`{"_id": "%x", "n": %d}`, sha512.Sum512(fmt.Append(nil, i)), i)
}

// isTidy reports whether the keys are complete, and have been listed anew and trimmed.
func isTidy(c *checkpoint.Checkpoint) bool {
	k := c.Keys
	return k.Status == checkpoint.Complete && !k.Relist && k.First.Piece > 0 && k.Oldest == k.First.Piece
}

// keysFile returns the path of a piece, such as "0", or of a tail, such as "_a".
func (p *pipeline) keysFile(suffix string) string { return p.CheckpointFile() + "_keys" + suffix }

func TestLostKeysAreListedAnewWithNoCopy(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(*pipeline) error{
		"evicted": func(p *pipeline) error { return os.Remove(p.keysFile("0")) },
		"torn":    func(p *pipeline) error { return os.Truncate(p.keysFile("0"), 100) },
		"all evicted": func(p *pipeline) error {
			files, err := filepath.Glob(p.keysFile("*"))
			for _, file := range files {
				require.NoError(p.t, os.Remove(file))
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.Fill("orders", bulkyDocuments, bulky)
			p := s.pipeline(severalPieces)
			p.run()
			require.NoError(t, damage(p))

			p.Start()
			p.WaitLog("level=WARN", "has lost or changed a piece")
			p.waitStored("with the keys listed anew", isTidy)
			assert.InDelta(t, 1, p.Metric("mongodb_cdc_errors_total", `kind="remembered_keys"`), 0)
			p.Stop()
			require.Len(t, p.Sink.Messages(), bulkyDocuments)
			requireNoOrphans(t, p.files())

			s.Delete("orders", everyTenth)
			s.RollOplog()
			p.requireExactDeletes(bulkyDocuments/10, "orders")
		})
	}
}

func TestAnUpgradeBuildsTheMemoryWithNoCopy(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", len(oddIDs), withOddID)
	p := s.pipeline(`stream_snapshot: true`, forgetful)
	p.run()
	stored := p.stored()
	data, _ := stored.Position.Parts()
	require.NoError(t, os.RemoveAll(p.CacheDir))
	require.NoError(t, os.Mkdir(p.CacheDir, 0o700))
	p.SetCheckpoint(fmt.Sprintf(`{"version":1,"_data":%q,"database":%q,"collections":{"orders":%q}}`, data, s.Name(), stored.Collections[stored.Namespaces()[0]].UUID))

	p.Set(`remembered_keys: null`)
	p.Start()
	p.WaitLog(fmt.Sprintf("The remembered keys are complete: %d keys", len(oddIDs)))
	p.waitStored("with complete keys", func(c *checkpoint.Checkpoint) bool { return c.Keys.Whole() })
	p.Stop()
	require.Len(t, p.Sink.Messages(), len(oddIDs))

	s.Delete("orders", `{"n": {"$mod": [2, 0]}}`)
	s.RollOplog()
	p.requireExactDeletes(len(oddIDs)/2, "orders")
}

func TestAGapWithoutAllKeysIsReportedUntilItIsAccepted(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		size   string
		before func(*scene, *pipeline)
	}{
		"a piece is evicted": {"1GiB", func(s *scene, p *pipeline) {
			// The first piece may have every key, so one is remembered again.
			s.Delete("orders", `{"n": 0}`)
			s.Insert("orders", bulky(0))
			p.settle()
			require.NoError(p.t, os.Remove(p.keysFile("0")))
		}},
		"over its size": {"10KiB", func(_ *scene, p *pipeline) {
			p.WaitLog("level=ERROR", "take more than remembered_keys allows")
			// It starts over once, in case most of the keys were stale.
			p.waitStored("that is full again", func(c *checkpoint.Checkpoint) bool { return c.Keys.Status == checkpoint.Full && c.Keys.First.Piece > 0 })
		}},
	} {
		t.Run(name, func(t *testing.T) {
			const report = "Deletes are missing since"
			s := newScene(t)
			s.Fill("orders", bulkyDocuments, bulky)
			p := s.pipeline(severalPieces, "remembered_keys: "+c.size)
			p.Start()
			p.settle()
			c.before(s, p)
			p.Stop()
			s.Delete("orders", everyTenth)
			s.Update("orders", `{"n": 1}`, touch)
			s.RollOplog()

			got := p.run()
			assert.Len(t, keysOf(got, "read"), bulkyDocuments*9/10)
			recovered := len(keysOf(got, "delete"))
			assert.Positive(t, recovered, "the keys that it has")
			assert.Len(t, p.Replica.Keys("orders"), bulkyDocuments-recovered)

			// More room and a complete listing do not bring the lost deletes back.
			p.Set(`remembered_keys: null`)
			logged := len(p.Logs())
			p.StartBinary()
			p.waitMetric(1, "mongodb_cdc_errors_total", `kind="missing_deletes"`)
			p.waitStored("with the keys listed anew", isTidy)
			p.Stop()
			assert.Contains(t, p.Logs()[logged:], report)
			assert.False(t, p.stored().MissingDeletes.IsZero())

			assert.Contains(t, p.command("accept"), "are given up")
			logged = len(p.Logs())
			assert.Empty(t, p.run())
			assert.NotContains(t, p.Logs()[logged:], "level=ERROR")
			requireNoOrphans(t, p.files())
		})
	}
}
