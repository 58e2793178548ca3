package keyset

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

var errCache = errors.New("the cache is down")

type mapCache struct {
	entries map[string][]byte
	// failedSet, if set, makes each Set fail, and says what it leaves.
	failedSet func(value []byte) []byte
}

func (*mapCache) String() string { return "the cache" }

func (c *mapCache) Get(_ context.Context, key string) ([]byte, error) {
	if value, found := c.entries[key]; found {
		return value, nil
	}
	return nil, checkpoint.ErrNotFound
}

func (c *mapCache) Set(_ context.Context, key string, value []byte) error {
	if c.failedSet != nil {
		c.entries[key] = c.failedSet(value)
		return errCache
	}
	c.entries[key] = value
	return nil
}

func (c *mapCache) Delete(_ context.Context, key string) error {
	delete(c.entries, key)
	return nil
}

// fixture is a log whose pieces close at about 25 of numbered's keys.
type fixture struct {
	*Log
	*mapCache
	t *testing.T
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{mapCache: &mapCache{entries: map[string][]byte{}}, t: t}
	f.restart(checkpoint.Keys{})
	return f
}

func (f *fixture) restart(stored checkpoint.Keys) (end cdc.Mark, whole bool) {
	f.Log = New(f.mapCache, "k")
	f.SealAt = 120
	end, whole, err := f.find(f.t.Context(), stored)
	require.NoError(f.t, err)
	return end, whole
}

func numbered(from, to int) (keys []namedKey) {
	for i := from; i < to; i++ {
		keys = append(keys, keyOf(orders, "_id", i))
	}
	return keys
}

// store adds keys five at a time.
func (f *fixture) store(keys ...namedKey) cdc.Mark {
	for group := range slices.Chunk(keys, 5) {
		_, _, err := f.add(f.t.Context(), group)
		require.NoError(f.t, err)
	}
	return f.end()
}

func (f *fixture) keysFrom(first int64) (keys []namedKey) {
	for c := (cursor{log: f.Log, number: first}); c.number <= f.end().Piece; {
		require.NoError(f.t, c.read(f.t.Context(), func(ns cdc.Namespace, key cdc.Document) { keys = append(keys, namedKey{ns, string(key)}) }))
	}
	return keys
}

func TestARestartFindsTheKeysPastTheCheckpoint(t *testing.T) {
	for stored := 0; stored <= 100; stored += 5 {
		f := newFixture(t)
		checkpointed := f.store(numbered(0, stored)...)
		want := f.store(numbered(stored, 110)...)

		end, whole := f.restart(checkpoint.Keys{End: checkpointed})
		require.True(t, whole)
		require.Equal(t, want, end)
		f.store(numbered(110, 150)...)
		require.Equal(t, numbered(0, 150), f.keysFrom(0))
	}
}

func TestAFailedWriteSparesEveryKeyThatWasStored(t *testing.T) {
	for name, leaves := range map[string]func([]byte) []byte{"torn": func(v []byte) []byte { return v[:len(v)/2] }, "landed": bytes.Clone} {
		for stored := 0; stored <= 60; stored += 5 {
			for _, after := range [][]namedKey{nil, numbered(500, 501)} {
				f := newFixture(t)
				checkpointed := f.store(numbered(0, stored)...)
				f.failedSet = leaves
				_, _, err := f.add(t.Context(), numbered(100, 105))
				require.ErrorIs(t, err, errCache)
				f.failedSet = nil
				f.store(after...)

				_, whole := f.restart(checkpoint.Keys{End: checkpointed})
				require.True(t, whole, name)
				require.Subset(t, f.keysFrom(0), append(numbered(0, stored), after...), name)
			}
		}
	}
}

func TestTheLossOfAnyEntryIsNoticedOrHarmless(t *testing.T) {
	full := newFixture(t)
	end := full.store(numbered(0, 110)...)
	noticed := 0
	for name := range full.entries {
		f := newFixture(t)
		f.entries = maps.Clone(full.entries)
		delete(f.entries, name)
		if _, whole := f.restart(checkpoint.Keys{End: end}); !whole || errors.Is(f.verify(t.Context(), 0, end.Piece), errDamaged) {
			noticed++
		} else {
			require.Equal(t, numbered(0, 110), f.keysFrom(0), name)
		}
	}
	assert.Equal(t, len(full.entries)-1, noticed, "all but the older tail")
}

func TestAPieceOfAnotherInstanceIsDamage(t *testing.T) {
	ours, theirs := newFixture(t), newFixture(t)
	end := ours.store(numbered(0, 100)...)
	theirs.store(numbered(100, 200)...)
	ours.entries["k_keys1"] = theirs.entries["k_keys1"]
	require.ErrorIs(t, ours.verify(t.Context(), 0, end.Piece), errDamaged)
}

func TestNoEntryExceeds256KiB(t *testing.T) {
	random := func(size int) namedKey {
		id := make([]byte, size)
		_, _ = rand.Read(id) // it never fails
		return keyOf(orders, "_id", id)
	}
	var keys []namedKey
	for _, size := range []int{longestKey - 20, 38 << 10, longestKey - 20, longestKey - 20, longestKey - 20, 10} {
		keys = append(keys, random(size))
	}
	f := newFixture(t)
	_, tooLong, err := f.add(t.Context(), append([]namedKey{random(longestKey)}, keys...))
	require.NoError(t, err)
	assert.Equal(t, 1, tooLong)
	assert.True(t, slices.Equal(keys, f.keysFrom(0)))
	for name, entry := range f.entries {
		assert.LessOrEqual(t, len(entry), 256<<10, name)
	}
}

func TestRemoveLeavesNothingWhateverWasLost(t *testing.T) {
	full := newFixture(t)
	first := full.store(numbered(0, 100)...).Piece
	require.NoError(t, full.trim(t.Context(), 0, first))
	require.NotContains(t, full.entries, "k_keys0")
	// A copy writes pieces and no tail.
	for from := 100; from < 4000; from += 50 {
		_, _, err := full.add(t.Context(), numbered(from, from+50))
		require.NoError(t, err)
	}
	// One entry, or some 60 pieces in a row.
	for _, lost := range append(slices.Collect(maps.Keys(full.entries)), "k_keys[0-6]?[0-9]") {
		cache, pattern := &mapCache{entries: maps.Clone(full.entries)}, regexp.MustCompile("^"+lost+"$")
		maps.DeleteFunc(cache.entries, func(name string, _ []byte) bool { return pattern.MatchString(name) })
		require.NoError(t, Remove(t.Context(), cache, "k"))
		require.Empty(t, slices.Collect(maps.Keys(cache.entries)), "after the loss of %s", lost)
	}
}

func TestACarryKeepsOnlyTheCollectionsThatAreAskedFor(t *testing.T) {
	f := newFixture(t)
	user := keyOf(users, "_id", 1)
	f.store(slices.Insert(numbered(0, 60), 30, user)...)
	from, err := f.cut(t.Context())
	require.NoError(t, err)
	carried, err := f.carry(t.Context(), 0, from.Piece-1, func(ns cdc.Namespace) bool { return ns == users }, 1<<20)
	require.NoError(t, err)
	assert.EqualValues(t, 1, carried.Carried)
	assert.Equal(t, []namedKey{user}, f.keysFrom(from.Piece))
}
