package schema

import (
	"iter"
	"maps"
	"slices"

	"github.com/mongocdc/mongocdc/internal/exclude"
)

// kinds is a set of the sorts of value that one place has held. The bits are
// part of the stored format.
type kinds uint16

const (
	kindNull kinds = 1 << iota
	kindBoolean
	kindInt32
	kindInt64    // a long that a double holds exactly
	kindBigInt64 // any other long
	kindDouble
	kindString
	kindBytes
	kindDate
	kindObject // never beside kindMap
	kindMap
	kindArray
	// kindAny stands alone, for contents that are past the limits and not described.
	kindAny

	allKinds = kindAny<<1 - 1
)

// shape is all that is known of one place in the documents.
type shape struct {
	kinds    kinds
	required bool // never null, and never missing from its object

	fields   map[string]*field // with kindObject
	values   *shape            // with kindMap
	elements *shape            // with kindArray

	declared int    // how many fields a validator names; they do not count against maxKeys
	demanded int    // at least the number of required fields
	first    *field // the field that the last object began with
	visit    uint64 // counts the objects observed

	// Since this process began: how many objects here had a field, and how many
	// objects had the field that this is the shape of.
	filled, count int
}

type field struct {
	shape
	name string // valid UTF-8, as the JSON has it
	next *field // the field that followed this one last time
	seen uint64 // if required: the parent's last visit that had this field
}

func (s *shape) add(name string, child *shape) *field {
	if s.fields == nil {
		s.fields = map[string]*field{}
	}
	f := &field{shape: *child, name: name}
	s.fields[name] = f
	if f.required {
		s.demanded++
	}
	return f
}

// sortedFields makes all that follows from a shape independent of field order.
func (s *shape) sortedFields() []*field {
	sorted := make([]*field, 0, len(s.fields))
	for _, name := range slices.Sorted(maps.Keys(s.fields)) {
		sorted = append(sorted, s.fields[name])
	}
	return sorted
}

// children yields the shapes directly below s, in no particular order.
func (s *shape) children() iter.Seq[*shape] {
	return func(yield func(*shape) bool) {
		for _, f := range s.fields {
			if !yield(&f.shape) {
				return
			}
		}
		for _, child := range [...]*shape{s.values, s.elements} {
			if child != nil && child.kinds != kindAny && !yield(child) {
				return
			}
		}
	}
}

// join widens s until all that fits other fits s. It takes other apart.
func (s *shape) join(other *shape) {
	if (s.kinds|other.kinds)&kindAny != 0 {
		*s = shape{kinds: kindAny}
		return
	}
	s.required = s.required && other.required
	s.filled, s.count = s.filled+other.filled, s.count+other.count
	if (s.kinds|other.kinds)&kindMap != 0 {
		s.toMap()
		other.toMap()
	}
	if other.kinds&kindObject != 0 {
		s.joinFields(other)
	}
	s.values = joined(s.values, other.values)
	s.elements = joined(s.elements, other.elements)
	s.kinds |= other.kinds
}

func joined(s, other *shape) *shape {
	if s == nil {
		return other
	}
	if other != nil {
		s.join(other)
	}
	return s
}

func (s *shape) joinFields(other *shape) {
	s.declared = max(s.declared, other.declared)
	for name, f := range s.fields {
		f.required = f.required && other.fields[name] != nil
	}
	for name, theirs := range other.fields {
		if ours := s.fields[name]; ours != nil {
			ours.join(&theirs.shape)
			continue
		}
		theirs.required = theirs.required && s.kinds&kindObject == 0
		s.add(name, &theirs.shape)
	}
}

// toMap turns an object, if s is one, into a map of all its fields' shapes.
func (s *shape) toMap() {
	if s.kinds&kindObject == 0 {
		return
	}
	values := &shape{}
	for _, f := range s.fields {
		values.join(&f.shape)
	}
	*s = shape{kinds: s.kinds&^kindObject | kindMap, required: s.required, values: values, elements: s.elements, count: s.count}
}

// exclude removes the excluded fields from a collection's root shape.
func (s *shape) exclude(paths *exclude.Paths) {
	for _, root := range paths.Roots() {
		s.prune(root)
	}
}

// prune removes the excluded fields below s, which is at the given location.
func (s *shape) prune(at exclude.Location) {
	const scalars = allKinds &^ (kindNull | kindObject | kindMap | kindArray | kindAny)
	if at.OnTheWay() && s.kinds&scalars != 0 {
		s.kinds, s.required = s.kinds&^scalars|kindNull, false
	}
	s.first = nil
	for name, f := range s.fields {
		f.next = nil
		if below := at.Field([]byte(name)); below.Excluded() {
			delete(s.fields, name)
		} else {
			f.prune(below)
		}
	}
	s.values.pruneContents(at.EveryField())
	s.elements.pruneContents(at.EveryElement())
}

// pruneContents prunes the values of a map or the elements of an array. s may be nil.
func (s *shape) pruneContents(at exclude.Location) {
	switch {
	case s == nil:
	case at.Excluded():
		*s = shape{kinds: kindNull}
	default:
		s.prune(at)
	}
}
