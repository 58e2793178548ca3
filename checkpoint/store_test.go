package checkpoint

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

func TestMain(m *testing.M) {
	// A flag on the command line still overrides it.
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

// tearingCache writes as the file cache does: it truncates, and then writes.
type tearingCache struct {
	entries map[string][]byte
	// fail, if set, says how many bytes of a write land before it fails.
	fail func(size int) (landed int, fails bool)
	// moment, if set, is called wherever a crash could come.
	moment  func()
	written int
}

func newTearingCache() *tearingCache { return &tearingCache{entries: map[string][]byte{}} }

func (c *tearingCache) String() string { return "the cache" }

func (c *tearingCache) Get(_ context.Context, key string) ([]byte, error) {
	if value, ok := c.entries[key]; ok {
		return value, nil
	}
	return nil, ErrNotFound
}

func (c *tearingCache) Set(_ context.Context, key string, value []byte) (err error) {
	if c.fail != nil {
		if landed, fails := c.fail(len(value)); fails {
			value, err = value[:landed], errors.New("disk full")
		}
	}
	c.written += len(value)
	for _, size := range []int{len(value) / 2, len(value)} {
		c.entries[key] = value[:size]
		if c.moment != nil {
			c.moment()
		}
	}
	return err
}

func (c *tearingCache) Delete(_ context.Context, key string) error {
	delete(c.entries, key)
	return nil
}

// run is a state and the store that keeps it.
type run struct {
	t     require.TestingT
	state *State
	store *Store
	saves int
}

func begin(t require.TestingT, cache Cache, key string) *run {
	r := &run{t: t, state: NewState(), store: NewStore(cache, key)}
	stored, err := r.store.Load(context.Background())
	require.NoError(t, err)
	if stored != nil {
		require.Zero(t, stored.MissingParts)
		r.state = &stored.State
	}
	r.state.Database = "shop"
	return r
}

func (r *run) save(edits ...Edit) error {
	r.saves++
	r.state.Position = cdc.Position(fmt.Sprintf("%s%08X", data, len(r.state.Position)+r.saves))
	u := Update{Collections: map[cdc.Namespace]*Collection{}}
	for _, edit := range edits {
		ns := r.state.Apply(edit)
		u.Collections[ns] = nil
		if c, tracked := r.state.Collections[ns]; tracked {
			u.Collections[ns] = &c
		}
	}
	u.Head = r.state.Head
	return r.store.Save(context.Background(), time.Unix(0, 0), u)
}

func whole(s *State) Update {
	u := Update{Head: s.Head, Collections: map[cdc.Namespace]*Collection{}}
	for ns, c := range s.Collections {
		u.Collections[ns] = &c
	}
	return u
}

func tenant(i int) cdc.Namespace { return inShop(fmt.Sprintf("tenant_%05d", i)) }

// tracks returns the edits for n collections, whose entries take size bytes each.
func tracks(n, size int) (edits []Edit) {
	for i := range n {
		edits = append(edits, Track{Namespace: tenant(i), Status: Confirmed, UUID: cdc.UUID(strings.Repeat("u", size))})
	}
	return edits
}

// Entries of up to 12 KB make a few collections fill the main entry and several parts.
func TestACrashAtAnyMomentLeavesAWholeCheckpoint(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		cache := newTearingCache()
		r := begin(t, cache, "key")
		require.NoError(t, r.save(tracks(rapid.IntRange(0, 8).Draw(t, "first"), 12<<10)...))
		// allowed holds the last state that was surely stored, and those tried since.
		allowed := []*State{r.state.Clone()}
		cache.moment = func() {
			found := begin(t, cache, "key").state
			require.True(t, slices.ContainsFunc(allowed, func(s *State) bool {
				return s.Position == found.Position && maps.EqualFunc(s.Collections, found.Collections, func(a, b Collection) bool { return a.UUID == b.UUID })
			}))
		}
		cache.fail = func(size int) (int, bool) {
			return rapid.SampledFrom([]int{0, size / 3, size}).Draw(t, "landed"), rapid.IntRange(0, 5).Draw(t, "fails") == 5
		}
		for step := range rapid.IntRange(1, 6).Draw(t, "steps") {
			var edits []Edit
			for range rapid.IntRange(0, 5).Draw(t, "edits") {
				ns, size := tenant(rapid.IntRange(0, 9).Draw(t, "tenant")), rapid.IntRange(0, 12).Draw(t, "size")
				edits = append(edits, Track{Namespace: ns, Status: Confirmed, UUID: cdc.UUID(strings.Repeat("u", size<<10) + fmt.Sprint(step))})
				if size < 4 {
					edits = append(edits, Forget{Namespace: ns})
				}
			}
			next := r.state.Clone()
			next.Position = cdc.Position(fmt.Sprintf("%s%08X", data, len(next.Position)+r.saves+1))
			for _, edit := range edits {
				next.Apply(edit)
			}
			allowed = append(allowed, next)
			if r.save(edits...) == nil {
				allowed = []*State{next}
				cache.moment()
			}
			if rapid.Bool().Draw(t, "restart") {
				r = begin(t, cache, "key")
			}
		}
	})
}

func TestTheBackupStandsInOnlyForATornEntry(t *testing.T) {
	cache := newTearingCache()
	r := begin(t, cache, "key")
	require.NoError(t, r.save())

	cache.entries["key"] = []byte("{oops}")
	_, err := r.store.Load(t.Context())
	require.ErrorContains(t, err, `key "key" of the cache is corrupt`)

	delete(cache.entries, "key")
	got, err := r.store.Load(t.Context())
	require.NoError(t, err)
	require.Nil(t, got)
}

// firstCopy returns the bytes that a first copy writes if each turn is stored.
func firstCopy(t *testing.T, collections int) (written int) {
	cache := newTearingCache()
	r := begin(t, cache, "key")
	job := func(i int) Job {
		return Job{JobID: JobID{Namespace: tenant(i), Kind: Copy}, Reason: cdc.Initial, First: true}
	}
	var edits []Edit
	for i := range collections {
		edits = append(edits, Track{Namespace: tenant(i), Status: Unconfirmed}, Schedule{Job: job(i)})
	}
	for i := range collections {
		if i%8 == 0 {
			require.NoError(t, r.save(edits...))
			edits = nil
		}
		edits = append(edits, Finish{Job: job(i).JobID}, Track{Namespace: tenant(i), Status: Confirmed, UUID: "0123456789abcdefghijkl"})
	}
	require.NoError(t, r.save(edits...))
	written = cache.written

	require.NoError(t, r.save())
	require.Less(t, cache.written-written, 4<<10, "an idle position does not write the collections")
	for key, value := range cache.entries {
		require.Less(t, len(value), 256<<10, key)
	}
	require.Equal(t, r.state.Namespaces(), begin(t, cache, "key").state.Namespaces())
	return written
}

func TestTheCostOfAFirstCopyIsLinear(t *testing.T) {
	few, many := firstCopy(t, 1000), firstCopy(t, 10_000)
	t.Logf("1,000 collections write %d bytes, and 10,000 write %d", few, many)
	require.Less(t, many, 12*few)
}

func TestPartsGoWithTheirCollections(t *testing.T) {
	cache := newTearingCache()
	r := begin(t, cache, "key")
	require.NoError(t, r.save(tracks(100, 2<<10)...))
	require.NoError(t, r.save(tracks(100, 1<<10)...))
	require.Greater(t, len(cache.entries), 20)

	var edits []Edit
	for i := range 100 {
		edits = append(edits, Forget{Namespace: tenant(i)})
	}
	require.NoError(t, begin(t, cache, "key").save(edits...))
	require.ElementsMatch(t, []string{"key", "key_backup"}, slices.Collect(maps.Keys(cache.entries)))
}

func TestALostPartIsReportedAndTheRestOpens(t *testing.T) {
	cache := newTearingCache()
	require.NoError(t, begin(t, cache, "key").save(tracks(100, 2<<10)...))
	delete(cache.entries, "key_part0a")
	cache.entries["key_part1a"] = []byte("{}")

	got, err := NewStore(cache, "key").Load(t.Context())
	require.NoError(t, err)
	require.Equal(t, 2, got.MissingParts)
	require.Len(t, got.Collections, 100-2*7)
}

func TestAMainEntryCopiedToAnotherKeyTakesItsPartsAlong(t *testing.T) {
	cache := newTearingCache()
	require.NoError(t, begin(t, cache, "key").save(tracks(100, 2<<10)...))
	cache.entries["other"] = cache.entries["key"]
	require.NoError(t, begin(t, cache, "other").save())
	require.Len(t, begin(t, cache, "key").state.Collections, 100)

	maps.DeleteFunc(cache.entries, func(key string, _ []byte) bool { return strings.HasPrefix(key, "key") })
	require.Len(t, begin(t, cache, "other").state.Collections, 100)
}
