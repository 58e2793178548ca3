package schema_test

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
	"fmt"
	"io"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/bsontest"
	"github.com/mongocdc/mongocdc/schema"
)

func decode(t testing.TB, stored []byte) *schema.Set {
	t.Helper()
	set, err := schema.Decode(stored)
	require.NoError(t, err)
	return set
}

// version1 is a stored set that every later release must open. Never regenerate it.
func version1(t testing.TB) []byte {
	stored, err := base64.StdEncoding.DecodeString("AXic4kjOL80rSS0qbhTgYMsvSgGxOBhZmOMzUxoZGRMbFHqYGJMaFBIYkxs4GJgZUxpYGFOZGNMEWFJSUwsaORhAaoYuKdDgAAgAAP//JkEu5g==")
	require.NoError(t, err)
	return stored
}

func TestVersion1StillOpens(t *testing.T) {
	set := decode(t, version1(t))
	require.Equal(t, "{_id:STRING a:[(BOOLEAN|INT32|BYTE_ARRAY)?]? b:[(INT64|FLOAT64)?]? c:{d:TIMESTAMP? e:NULL? f:INT64?}?}", observe(t, set.Collection("orders")))
	require.Equal(t, "<INT32?>", observe(t, set.Collection("counters")))
	require.Contains(t, observe(t, set.Collection("deep")), "{a:<>?}")
}

func TestDecodeRefusesWhatItCannotRead(t *testing.T) {
	require.Nil(t, decode(t, nil).Collection("c").Value())

	stored := version1(t)
	for size := 1; size < len(stored); size++ {
		_, err := schema.Decode(stored[:size])
		require.ErrorContains(t, err, "damaged")
	}
	stored[0] = 2
	_, err := schema.Decode(stored)
	require.ErrorContains(t, err, "format version 2")
}

func TestEncodeIsRedoneOnlyAfterAChange(t *testing.T) {
	set := schema.NewSet()
	observe(t, set.Collection("a"), `{"x":1}`)
	observe(t, set.Collection("b"), `{"x":1}`)
	first := set.Encode(1 << 10)
	observe(t, set.Collection("a"), `{"x":2}`)
	set.Collection("a").Declare(nil, nil)
	require.Same(t, &first[0], &set.Encode(1 << 10)[0])

	set.Retain(func(collection string) bool { return collection == "a" })
	restored := decode(t, set.Encode(1<<10))
	require.NotNil(t, restored.Collection("a").Value())
	require.Nil(t, restored.Collection("b").Value())
}

func TestEncodeKeepsToItsLimit(t *testing.T) {
	set, random, order := schema.NewSet(), bsontest.NewRandom(1), bsontest.Order(t)
	for i := range 2000 {
		tracker := set.Collection(fmt.Sprint("tenant", i))
		tracker.Observe(order)
		tracker.Observe(bsontest.Marshal(t, bson.D{{Key: fmt.Sprint("own", random.Uint32()), Value: 1}}))
	}
	observe(t, set.Collection("small"), `{"x":1}`)

	kept := func(limit int) (count int) {
		stored := set.Encode(limit)
		require.LessOrEqual(t, len(stored), limit)
		restored := decode(t, stored)
		restored.Retain(func(string) bool { count++; return true })
		require.Equal(t, count > 0, restored.Collection("small").Value() != nil, "the smallest is the last to go")
		return count
	}
	require.Equal(t, 2001, kept(48<<10))
	require.InDelta(t, 500, kept(8<<10), 300)
	require.Zero(t, kept(5))
}

func TestEncodeBesideObserve(t *testing.T) {
	set := schema.NewSet()
	var observers sync.WaitGroup
	for _, name := range []string{"a", "a", "b"} {
		observers.Go(func() {
			for i := range 100 {
				set.Collection(name).Observe(bsontest.Marshal(t, bson.D{{Key: fmt.Sprint(i), Value: i}}))
				set.Collection(name).Value()
			}
		})
	}
	for range 20 {
		decode(t, set.Encode(1<<20))
	}
	observers.Wait()
	require.Equal(t, set.Collection("a").Value(), decode(t, set.Encode(1<<20)).Collection("a").Value())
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
		set, err := schema.Decode(stored.Bytes())
		if err != nil {
			return
		}
		tracker := set.Collection("orders")
		tracker.Observe(order)
		requireFits(t, tracker, order)
		require.Equal(t, tracker.Value(), decode(t, set.Encode(1<<24)).Collection("orders").Value())
	})
}
