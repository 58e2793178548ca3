package schema

import (
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"slices"
)

// The stored format, in which every number is a uvarint:
//
//	set    = version, zlib(entry...)
//	entry  = name, shape
//	name   = length, bytes
//	shape  = kinds<<1 | required, [object], [map's values: shape], [array's elements: shape]
//	object = declared, count, (name, shape)...
const formatVersion = 1

// maxInflated bounds the entries of a set before they are compressed.
const maxInflated = 16 << 20

type entry struct {
	collection string
	root       []byte
}

// pack stores as many of the entries as fit in limit, smallest first.
func pack(entries []entry, limit int) []byte {
	// This order also puts like schemas side by side, within the compressor's window.
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(len(a.root), len(b.root)), bytes.Compare(a.root, b.root), cmp.Compare(a.collection, b.collection))
	})
	for len(entries) > 0 {
		stored, count := deflate(entries, limit)
		if len(stored) <= limit {
			return stored
		}
		// The compressor holds output back, so the fit is found by trying.
		entries = entries[:count*15/16]
	}
	return nil
}

// deflate stores entries until it is past limit or would pass maxInflated, and says how many.
func deflate(entries []entry, limit int) (stored []byte, count int) {
	out := bytes.NewBuffer([]byte{formatVersion})
	compressor := zlib.NewWriter(out)
	var record []byte
	for inflated := 0; count < len(entries) && out.Len() <= limit; count++ {
		record = append(appendName(record[:0], entries[count].collection), entries[count].root...)
		if inflated += len(record); inflated > maxInflated {
			break
		}
		_, _ = compressor.Write(record) // a bytes.Buffer takes every write
	}
	_ = compressor.Close()
	return out.Bytes(), count
}

func (s *shape) appendTo(dst []byte) []byte {
	head := uint64(s.kinds) << 1
	if s.required {
		head |= 1
	}
	dst = binary.AppendUvarint(dst, head)
	if s.kinds&kindObject != 0 {
		dst = binary.AppendUvarint(dst, uint64(s.declared))
		dst = binary.AppendUvarint(dst, uint64(len(s.fields)))
		for _, f := range s.sortedFields() {
			dst = f.appendTo(appendName(dst, f.name))
		}
	}
	if s.kinds&kindMap != 0 {
		dst = s.values.appendTo(dst)
	}
	if s.kinds&kindArray != 0 {
		dst = s.elements.appendTo(dst)
	}
	return dst
}

func appendName(dst []byte, name string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(name))), name...)
}
