package keyset

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

var (
	orders = cdc.Namespace{Database: "shop", Collection: "orders"}
	users  = cdc.Namespace{Database: "shop", Collection: "users.eu"}
)

// keyOf returns a key with these names and values.
func keyOf(ns cdc.Namespace, pairs ...any) namedKey {
	var doc bson.D
	for pair := range slices.Chunk(pairs, 2) {
		doc = append(doc, bson.E{Key: pair[0].(string), Value: pair[1]})
	}
	encoded, err := bson.Marshal(doc)
	if err != nil {
		panic(err)
	}
	return namedKey{Namespace: ns, BSON: string(encoded)}
}

// sampleKeys are those of testdata/v1.piece.
var sampleKeys = []namedKey{
	keyOf(orders, "_id", bson.ObjectID{0: 0x65, 11: 1}), keyOf(orders, "_id", bson.ObjectID{0: 0x65, 11: 2}), keyOf(orders, "_id", bson.ObjectID{0: 0x65, 11: 2}),
	keyOf(users, "zone", 7, "_id", "ann"), keyOf(users, "_id", strings.Repeat("a", 200)), keyOf(users, "_id", "aa"), keyOf(orders, "_id", 1.5),
}

func samplePiece() *piece {
	p := &piece{number: 300, oldest: 2, keys: 1000, bytes: 4000, previous: 0xfeedbeef}
	for _, key := range sampleKeys {
		p.add(key.Namespace, key.BSON)
	}
	return p
}

func keysIn(p *piece) (keys []namedKey, err error) {
	err = p.each(func(ns cdc.Namespace, key cdc.Document) { keys = append(keys, namedKey{ns, string(key)}) })
	return keys, err
}

// The sample is never written again: running pipelines hold pieces like it.
func TestAPieceOfVersion1StillOpens(t *testing.T) {
	sample, err := os.ReadFile("testdata/v1.piece")
	require.NoError(t, err)
	for _, stored := range [][]byte{sample, samplePiece().encode()} {
		p, err := decode(stored)
		require.NoError(t, err)
		assert.Equal(t, []int64{300, 2, 1007, 4000, 0xfeedbeef}, []int64{p.number, p.oldest, p.keys, p.bytes, int64(p.previous)})
		keys, err := keysIn(p)
		require.NoError(t, err)
		assert.Equal(t, sampleKeys, keys)
	}
}

func TestEveryCutAndEveryChangedByteIsDamage(t *testing.T) {
	stored := samplePiece().encode()
	for i := range stored {
		_, err := decode(stored[:i])
		require.ErrorIs(t, err, errDamaged)
		changed := bytes.Clone(stored)
		changed[i] ^= 0x10
		_, err = decode(changed)
		require.ErrorIs(t, err, errDamaged)
	}
}

func TestAPieceThatUnpacksPastItsLimitIsDamage(t *testing.T) {
	_, err := decode((&piece{records: make([]byte, 4*mostRecords)}).encode())
	require.ErrorIs(t, err, errDamaged)
}

// FuzzPiece reads its input as an entry, as one with a right checksum, and as records.
func FuzzPiece(f *testing.F) {
	stored := samplePiece().encode()
	for _, seed := range []string{
		"", string(stored), string(stored[:len(stored)-4]), string(samplePiece().records),
		"\x01\x00\x05hello", "\x00\x03a.b\x09\x00\x00", "\x00\x03a.b\x01\x09\x00", "\x00\xff\xff\xff\xff\xff\xff\xff\xff\x7f",
		"\x00\x03a.b\x01\x00\x05\x05\x00\x00\x00\x00", "\x00\x03a.b\x01\x00\x0e\x0e\x00\x00\x00\x02_id\x00\xff\xff\xff\x7f\x00",
		"\x00\x03a.b\x01\x00\x0e\x0f\x00\x00\x00\x10_id\x00\x01\x00\x00\x00\x00",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		pieces := []*piece{{records: input}}
		for _, entry := range [][]byte{input, binary.BigEndian.AppendUint32(bytes.Clone(input), crc32.ChecksumIEEE(input))} {
			if p, err := decode(entry); err == nil {
				pieces = append(pieces, p)
			}
		}
		for _, p := range pieces {
			keys, _ := keysIn(p) // those before any damage are used too
			var again piece
			for _, key := range keys {
				require.NoError(t, bson.Raw(key.BSON).Validate())
				require.NotEmpty(t, cdc.ComparableID(cdc.Document(key.BSON)))
				again.add(key.Namespace, key.BSON)
			}
			read, err := keysIn(&again)
			require.NoError(t, err)
			require.Equal(t, keys, read)
		}
	})
}
