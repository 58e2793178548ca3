package schema

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

var errDamaged = errors.New("the stored schemas are damaged")

// Restore adds the schemas that Changed has returned.
func (s *Set) Restore(stored map[cdc.Namespace][]byte) error {
	for ns, encoded := range stored {
		r := reader{rest: encoded}
		t := s.Collection(ns)
		err := t.restore(&r)
		for len(r.rest) > 0 {
			t.declared.ShardKey = append(t.declared.ShardKey, r.name())
		}
		if err != nil || r.damaged {
			return errDamaged
		}
	}
	return nil
}

func (t *Tracker) restore(r *reader) error {
	r.shapes = 0
	root := r.shape(0)
	if r.damaged || !root.required || root.kinds != kindObject && root.kinds != kindMap {
		return errDamaged
	}
	root.bound()
	t.root, t.stale = root, true
	return nil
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
	r.check(size > 0 && n <= uint64(most))
	if r.damaged {
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

func (r *reader) name() string {
	n := r.number(len(r.rest))
	r.check(n <= len(r.rest))
	if r.damaged {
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
