// Package cachetest checks what Benthos expects of every cache.
package cachetest

import (
	"errors"
	"strconv"
	"sync"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

// Check runs the expectations on a cache that is empty.
func Check(t *testing.T, cache service.Cache) {
	t.Helper()
	ctx := t.Context()
	holds := func(key, want string) {
		t.Helper()
		got, err := cache.Get(ctx, key)
		require.NoError(t, err)
		require.Equal(t, want, string(got))
	}
	for _, key := range []string{"plain", `{"$ne":null}`, "$a.b *"} {
		_, err := cache.Get(ctx, key)
		require.ErrorIs(t, err, service.ErrKeyNotFound)
		for _, value := range []string{"$text", "", "\xff\x00"} {
			require.NoError(t, cache.Set(ctx, key, []byte(value), nil))
			require.ErrorIs(t, cache.Add(ctx, key, []byte("other"), nil), service.ErrKeyAlreadyExists)
			holds(key, value)
		}
	}
	require.NoError(t, cache.Delete(ctx, "plain"))
	_, err := cache.Get(ctx, "plain")
	require.ErrorIs(t, err, service.ErrKeyNotFound)

	for round := range 5 {
		added, set := "added"+strconv.Itoa(round), "set"+strconv.Itoa(round)
		adds, sets := make([]error, 8), make([]error, 8)
		var racers sync.WaitGroup
		for i := range adds {
			racers.Go(func() { adds[i] = cache.Add(ctx, added, []byte(strconv.Itoa(i)), nil) })
			racers.Go(func() { sets[i] = cache.Set(ctx, set, []byte("same"), nil) })
		}
		racers.Wait()
		require.NoError(t, errors.Join(sets...))
		var winners []string
		for i, err := range adds {
			if err == nil {
				winners = append(winners, strconv.Itoa(i))
			} else {
				require.ErrorIs(t, err, service.ErrKeyAlreadyExists)
			}
		}
		require.Len(t, winners, 1)
		holds(added, winners[0])
	}
}
