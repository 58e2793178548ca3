package schema

import (
	"encoding/binary"
)

// The stored form of a schema is as follows. Every number is a uvarint.
//
//	schema = shape, the shard key's fields: name...
//	shape  = kinds<<1 | required, [object], [map's values: shape], [array's elements: shape]
//	object = declared, count, (name, shape)...
//	name   = length, bytes

func (t *Tracker) marshal() []byte {
	dst := t.root.appendTo(nil)
	for _, field := range t.declared.ShardKey {
		dst = appendName(dst, field)
	}
	return dst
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
