package schema_test

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/bsontest"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/schema"
)

func named(collection string) cdc.Namespace {
	return cdc.Namespace{Database: "db", Collection: collection}
}

// restored returns a set with what has changed in another.
func restored(t testing.TB, from *schema.Set) *schema.Set {
	t.Helper()
	stored, set := from.Changed(), schema.NewSet()
	maps.DeleteFunc(stored, func(_ cdc.Namespace, encoded []byte) bool { return encoded == nil })
	require.NoError(t, set.Restore(stored))
	return set
}

// version1 is a stored set that every later release must open. Never regenerate it.
func version1(t testing.TB) []byte {
	stored, err := base64.StdEncoding.DecodeString("AXic4kjOL80rSS0qbhTgYMsvSgGxOBhZmOMzUxoZGRMbFHqYGJMaFBIYkxs4GJgZUxpYGFOZGNMEWFJSUwsaORhAaoYuKdDgAAgAAP//JkEu5g==")
	require.NoError(t, err)
	return stored
}

func TestVersion1StillOpens(t *testing.T) {
	migrated := schema.NewSet()
	require.NoError(t, migrated.RestorePacked("db", version1(t)))
	set := restored(t, migrated)
	require.Equal(t, "{_id:STRING a:[(BOOLEAN|INT32|BYTE_ARRAY)?]? b:[(INT64|FLOAT64)?]? c:{d:TIMESTAMP? e:NULL? f:INT64?}?}", observe(t, set.Collection(named("orders"))))
	require.Equal(t, "<INT32?>", observe(t, set.Collection(named("counters"))))
	require.Contains(t, observe(t, set.Collection(named("deep"))), "{a:<>?}")
}

func TestWhatIsDamagedIsRefused(t *testing.T) {
	set := schema.NewSet()
	packed := version1(t)
	require.NoError(t, set.RestorePacked("db", packed))
	for size := 1; size < len(packed); size++ {
		require.ErrorContains(t, schema.NewSet().RestorePacked("db", packed[:size]), "damaged")
	}
	stored := set.Changed()[named("orders")]
	for size := range stored {
		require.ErrorContains(t, schema.NewSet().Restore(map[cdc.Namespace][]byte{named("c"): stored[:size]}), "damaged")
	}
}

func TestOnlyWhatHasChangedIsStoredAgain(t *testing.T) {
	set := schema.NewSet()
	observe(t, set.Collection(named("a")), `{"x":1}`)
	observe(t, set.Collection(named("b")), `{"x":1}`)
	require.Len(t, set.Changed(), 2)
	observe(t, set.Collection(named("a")), `{"x":2}`)
	set.Collection(named("a")).Declare(schema.Declaration{})
	require.Empty(t, set.Changed())

	set.Forget(named("b"))
	require.Equal(t, map[cdc.Namespace][]byte{named("b"): nil}, set.Changed())
	require.Nil(t, set.Collection(named("b")).Value())
}

func TestASchemaTooLargeForTheCacheIsLeftOut(t *testing.T) {
	set := schema.NewSet()
	var wide bson.D
	for i := range 900 {
		wide = append(wide, bson.E{Key: fmt.Sprintf("%0250d", i), Value: 1})
	}
	set.Collection(named("wide")).Observe(bsontest.Marshal(t, wide))
	require.Equal(t, map[cdc.Namespace][]byte{named("wide"): nil}, set.Changed())
}

func TestEncodeBesideObserve(t *testing.T) {
	set := schema.NewSet()
	var observers sync.WaitGroup
	for _, name := range []string{"a", "a", "b"} {
		observers.Go(func() {
			for i := range 100 {
				set.Collection(named(name)).Observe(bsontest.Marshal(t, bson.D{{Key: fmt.Sprint(i), Value: i}}))
				set.Collection(named(name)).Value()
			}
		})
	}
	stored := map[cdc.Namespace][]byte{}
	for range 20 {
		maps.Copy(stored, set.Changed())
	}
	observers.Wait()
	maps.Copy(stored, set.Changed())
	again := schema.NewSet()
	require.NoError(t, again.Restore(stored))
	require.Equal(t, set.Collection(named("a")).Value(), again.Collection(named("a")).Value())
}

// FuzzDecode mutates the bytes inside the compression, whose checksum would turn nearly all others away.
func FuzzDecode(f *testing.F) {
	inflater, err := zlib.NewReader(bytes.NewReader(version1(f)[1:]))
	require.NoError(f, err)
	sample, err := io.ReadAll(inflater)
	require.NoError(f, err)
	f.Add(sample)
	order := bsontest.Order(f)

	f.Fuzz(func(t *testing.T, entries []byte) {
		stored := bytes.NewBuffer([]byte{1})
		deflater, _ := zlib.NewWriterLevel(stored, zlib.NoCompression)
		_, _ = deflater.Write(entries)
		require.NoError(t, deflater.Close())
		set := schema.NewSet()
		if set.RestorePacked("db", stored.Bytes()) != nil {
			return
		}
		tracker := set.Collection(named("orders"))
		tracker.Observe(order)
		requireFits(t, tracker, order)
		require.Equal(t, tracker.Value(), restored(t, set).Collection(named("orders")).Value())
	})
}
