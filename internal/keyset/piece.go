package keyset

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// A piece is stored as follows, where every number but a checksum is a uvarint:
//
//	piece  = 1, number, oldest, keys, bytes, previous checksum, zstd(record...), checksum
//	record = 0, length, namespace | 1 + shared start, shared end, length, middle
//
// A namespace applies to the keys after it. A key is what it shares with the one
// before it, at both ends, around its middle: four bytes for an ObjectId in order.
const (
	pieceVersion = 1
	// mostRecords bounds a piece's records, and so its entry, within 256 KiB.
	mostRecords = 240 << 10
	// longestKey is the most that is remembered of one key.
	longestKey = 100 << 10
)

// errDamaged says that a piece is missing, or is not what was written.
var errDamaged = errors.New("a piece of the remembered keys is missing or damaged")

var (
	compressor = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(256<<10)) // the options are valid
		return encoder
	})
	decompressor = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(2*mostRecords)) // the options are valid
		return decoder
	})
)

// piece is a run of keys, with what the log had taken by its end.
type piece struct {
	number int64
	// oldest is the first piece that the cache may have held then.
	oldest int64
	// keys includes the piece's own, and bytes does not.
	keys, bytes int64
	// previous is the checksum of the piece before, or zero if that is not known.
	// It shows a piece that another instance has written in the place of ours.
	previous uint32
	records  []byte

	// namespace and key are those of the last record that was added.
	namespace cdc.Namespace
	key       string
}

func (p *piece) add(ns cdc.Namespace, key string) {
	if ns != p.namespace {
		name := ns.String()
		p.records = append(binary.AppendUvarint(append(p.records, 0), uint64(len(name))), name...)
		p.namespace, p.key = ns, ""
	}
	start, end, most := 0, 0, min(len(key), len(p.key))
	for start < most && key[start] == p.key[start] {
		start++
	}
	for end < most-start && key[len(key)-1-end] == p.key[len(p.key)-1-end] {
		end++
	}
	middle := key[start : len(key)-end]
	for _, n := range [...]int{1 + start, end, len(middle)} {
		p.records = binary.AppendUvarint(p.records, uint64(n))
	}
	p.records, p.key = append(p.records, middle...), key
	p.keys++
}

func (p *piece) encode() []byte {
	stored := []byte{pieceVersion}
	for _, n := range [...]int64{p.number, p.oldest, p.keys, p.bytes} {
		stored = binary.AppendUvarint(stored, uint64(n))
	}
	stored = compressor().EncodeAll(p.records, binary.BigEndian.AppendUint32(stored, p.previous))
	return binary.BigEndian.AppendUint32(stored, crc32.ChecksumIEEE(stored))
}

func checksumOf(stored []byte) uint32 { return binary.BigEndian.Uint32(stored[len(stored)-4:]) }

func decode(stored []byte) (*piece, error) {
	if len(stored) < 5 || stored[0] != pieceVersion || crc32.ChecksumIEEE(stored[:len(stored)-4]) != checksumOf(stored) {
		return nil, errDamaged
	}
	r := reader{rest: stored[1 : len(stored)-4]}
	p := &piece{number: r.number(), oldest: r.number(), keys: r.number(), bytes: r.number()}
	previous := r.take(4)
	if r.damaged {
		return nil, errDamaged
	}
	p.previous = binary.BigEndian.Uint32(previous)
	var err error
	if p.records, err = decompressor().DecodeAll(r.rest, nil); err != nil {
		return nil, errDamaged
	}
	return p, nil
}

// each calls take with each key, which is valid only during the call.
func (p *piece) each(take func(cdc.Namespace, cdc.Document)) error {
	var (
		ns        cdc.Namespace
		key, next []byte
	)
	for r := (reader{rest: p.records}); len(r.rest) > 0; {
		start := r.number() - 1
		if start < 0 {
			if ns.UnmarshalText(r.take(r.number())) != nil {
				return errDamaged
			}
			key = key[:0]
			continue
		}
		end := r.number()
		middle := r.take(r.number())
		if r.damaged || start > int64(len(key)) || end > int64(len(key))-start {
			return errDamaged
		}
		next = append(append(append(next[:0], key[:start]...), middle...), key[int64(len(key))-end:]...)
		key, next = next, key
		if ns == (cdc.Namespace{}) || len(key) > longestKey || cdc.Document(key).Validate() != nil || cdc.ID(key).IsZero() {
			return errDamaged
		}
		take(ns, key)
	}
	return nil
}

// reader reads numbers and bytes. After a fault it has nothing left.
type reader struct {
	rest    []byte
	damaged bool
}

func (r *reader) number() int64 {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || int64(n) < 0 {
		r.rest, r.damaged = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return int64(n)
}

func (r *reader) take(n int64) (taken []byte) {
	if n > int64(len(r.rest)) {
		r.rest, r.damaged = nil, true
		return nil
	}
	taken, r.rest = r.rest[:n], r.rest[n:]
	return taken
}
