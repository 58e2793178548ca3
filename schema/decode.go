package schema

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

var errDamaged = errors.New("the stored schemas are damaged")

// Decode reads what Encode returned. Empty input gives an empty set.
func Decode(stored []byte) (*Set, error) {
	set := NewSet()
	if len(stored) == 0 {
		return set, nil
	}
	if stored[0] != formatVersion {
		return nil, fmt.Errorf("the stored schemas have format version %d and this release reads version %d: run the release that wrote them, or a later one", stored[0], formatVersion)
	}
	inflated, err := inflate(stored[1:])
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	for r := (reader{rest: inflated}); len(r.rest) > 0; {
		t := set.Collection(r.name())
		r.shapes = 0
		root := r.shape(0)
		if r.damaged || !root.required || root.kinds != kindObject && root.kinds != kindMap {
			return nil, errDamaged
		}
		root.bound()
		t.root = root
		t.changed()
	}
	return set, nil
}

func inflate(compressed []byte) ([]byte, error) {
	r, err := zlib.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	inflated, err := io.ReadAll(io.LimitReader(r, maxInflated+1))
	if len(inflated) > maxInflated {
		return nil, fmt.Errorf("they inflate to more than %d bytes", maxInflated)
	}
	return inflated, err
}

// reader reads the stored format. After a fault it reads only zeros.
type reader struct {
	rest    []byte
	shapes  int // read of the current schema
	damaged bool
}

func (r *reader) check(ok bool) {
	if !ok {
		r.rest, r.damaged = nil, true
	}
}

func (r *reader) number(most int) int {
	n, size := binary.Uvarint(r.rest)
	if r.check(size > 0 && n <= uint64(most)); r.damaged {
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

func (r *reader) name() string {
	n := r.number(maxInflated)
	if r.check(n <= len(r.rest)); r.damaged {
		return ""
	}
	name := string(r.rest[:n])
	r.rest = r.rest[n:]
	return name
}

func (r *reader) shape(depth int) *shape {
	head := r.number(int(allKinds)<<1 | 1)
	s := &shape{kinds: kinds(head >> 1), required: head&1 == 1}
	if s.kinds&kindAny != 0 {
		r.check(s.kinds == kindAny && !s.required)
		return s
	}
	r.check(depth <= maxDepth && r.shapes <= maxShapes)
	r.check(s.kinds&(kindObject|kindMap) != kindObject|kindMap && (!s.required || s.kinds&kindNull == 0))
	r.shapes++
	if s.kinds&kindObject != 0 {
		s.declared = r.number(math.MaxInt32 - maxTopKeys)
		for count := r.number(maxShapes); count > 0 && !r.damaged; count-- {
			name, child := r.name(), r.shape(depth+1)
			r.check(s.fields[name] == nil && child.kinds != kindAny && name == validName(name))
			s.add(name, child)
		}
	}
	if s.kinds&kindMap != 0 {
		s.values = r.shape(depth + 1)
	}
	if s.kinds&kindArray != 0 {
		s.elements = r.shape(depth + 1)
	}
	return s
}
