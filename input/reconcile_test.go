package input

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/source"
)

// existing describes collections, which must be in name order. Each has the UUID "u".
func existing(names ...string) (all []*source.Collection) {
	for _, name := range names {
		all = append(all, &source.Collection{Name: name, UUID: "u"})
	}
	return all
}

// restart reconciles a state with a configuration, at the position "NOW".
func restart(t *testing.T, stored *checkpoint.State, fields string, names ...string) *checkpoint.State {
	t.Helper()
	parsed, err := config.Spec().ParseYAML("{url: 'mongodb://127.0.0.1', database: shop, checkpoint_cache: c, "+fields+"}", nil)
	require.NoError(t, err)
	conf, err := config.Parse(parsed)
	require.NoError(t, err)
	before := stored.Clone()
	s, err := reconciled(stored, conf, "NOW", existing(names...))
	require.NoError(t, err)
	require.Equal(t, before, stored.Clone(), "the stored state is left alone")
	return s
}

func initialCopy(collection string, first bool) checkpoint.Copy {
	return checkpoint.Copy{CopyID: checkpoint.CopyID{Collection: collection}, Reason: checkpoint.Initial, First: first}
}

func TestAFreshStartCopiesWhatExists(t *testing.T) {
	s := restart(t, &checkpoint.State{}, "collections: [a, absent], stream_snapshot: true", "a")
	assert.Equal(t, checkpoint.Position("NOW"), s.Position)
	assert.Equal(t, []checkpoint.Copy{initialCopy("a", true)}, s.Copies)
	assert.Equal(t, map[string]string{"a": "", "absent": ""}, s.Collections)

	s = restart(t, &checkpoint.State{}, "collections: [a]", "a")
	assert.Empty(t, s.Copies)
	assert.Equal(t, map[string]string{"a": "u"}, s.Collections)
}

func TestOnlyACollectionThatTheStreamDidNotFollowIsCopiedLater(t *testing.T) {
	stored := &checkpoint.State{
		Position: "THEN", Database: "shop", Patterns: []string{"log_.*"},
		Collections: map[string]string{"copied": "u", "awaited": "", "removed": ""},
		Copies:      []checkpoint.Copy{initialCopy("removed", true)},
	}
	s := restart(t, stored, "collections: [added, awaited, copied], collection_patterns: ['log_.*', 'new_.*'], stream_snapshot: true",
		"added", "awaited", "copied", "log_1", "new_1")
	assert.Equal(t, checkpoint.Position("THEN"), s.Position)
	assert.Equal(t, []checkpoint.Copy{initialCopy("added", false), initialCopy("new_1", false)}, s.Copies)
	assert.NotContains(t, s.Collections, "removed")
}

func TestABareTokenCopiesNothing(t *testing.T) {
	s := restart(t, &checkpoint.State{Position: "THEN"}, "collections: [a], stream_snapshot: true", "a")
	assert.Equal(t, &checkpoint.State{Position: "THEN", Database: "shop", Collections: map[string]string{"a": ""}}, s)
}

func TestARepairOutlivesItsSettingsButAFirstCopyAndAKeyCheckDoNot(t *testing.T) {
	stored := &checkpoint.State{
		Position: "THEN", Database: "shop", CheckKeys: true,
		Collections: map[string]string{"a": "", "b": "u"}, Copies: []checkpoint.Copy{initialCopy("a", false), gapCopy("b", 100)},
	}
	s := restart(t, stored, "collections: [a, b]", "a", "b")
	assert.Equal(t, []checkpoint.Copy{gapCopy("b", 100)}, s.Copies)
	assert.False(t, s.CheckKeys)
}

func TestABackfillKeepsItsProgressUntilItIsEdited(t *testing.T) {
	with := func(backfill string) string { return "collections: [a, b], backfills: [" + backfill + "]" }
	stored := restart(t, &checkpoint.State{}, with(`{id: x, collection: a, filter: '{"n": 1}'}`), "a", "b")
	require.Len(t, stored.Copies, 1)
	stored.Copies[0].Done = 5

	for backfill, done := range map[string]int64{
		`{id: x, collection: a, filter: '{ "n" : 1 }'}`: 5,
		`{id: x, collection: a, filter: '{"n": 2}'}`:    0,
		`{id: x, collection: a}`:                        0,
		`{id: x, collection: b, filter: '{"n": 1}'}`:    0,
	} {
		s := restart(t, stored, with(backfill), "a", "b")
		require.Len(t, s.Copies, 1, backfill)
		assert.Equal(t, done, s.Copies[0].Done, backfill)
	}
	assert.Empty(t, restart(t, stored, with(""), "a", "b").Copies)

	stored.Finish(stored.Copies[0].CopyID)
	assert.Empty(t, restart(t, stored, with(`{id: x, collection: b}`), "a", "b").Copies)
}
