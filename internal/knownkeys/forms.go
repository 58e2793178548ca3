package knownkeys

import (
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// mostForms bounds both the forms noted of a listing and the _ids sampled.
const mostForms = 1000

// formSet holds the forms of some _ids of one collection, with an example of each.
type formSet struct {
	// examples holds the first _id of each form. Past mostForms or bytesPerStep
	// it takes only those of a new kind, and partial is set.
	examples map[form]bson.RawValue
	size     int
	partial  bool
	kinds    map[bson.Type]bool
}

func newFormSet() *formSet {
	return &formSet{examples: map[form]bson.RawValue{}, kinds: map[bson.Type]bool{}}
}

func (s *formSet) note(id bson.RawValue) {
	f := formOf(id)
	if _, noted := s.examples[f]; noted {
		return
	}
	if s.kinds[kind(id)] && (len(s.examples) >= mostForms || s.size >= bytesPerStep) {
		s.partial = true
		return
	}
	s.examples[f], s.kinds[kind(id)] = id, true
	s.size += len(id.Value)
}

// kindsToSample returns the kinds of _id that doubt needs in its sample of the source.
func (s *formSet) kindsToSample() []bson.Type {
	kinds := append(slices.Collect(maps.Keys(s.kinds)), bson.TypeString)
	for f := range s.examples {
		kinds = append(kinds, bson.Type(f.family[0]))
	}
	return slices.Compact(slices.Sorted(slices.Values(kinds)))
}

// doubt says why the listed _ids may be missing from the source only because of
// how they are written, or returns nil. held is a sample of the source's, which
// is not empty.
func (s *formSet) doubt(held []bson.RawValue) error {
	theirs := newFormSet()
	for _, id := range held {
		theirs.examples[formOf(id)], theirs.kinds[kind(id)] = id, true
	}
	rewritten := func(listed, stored bson.RawValue) error {
		return fmt.Errorf("it lists the _id %.200v where the collection has ones such as %.200v, so types or field order may have been lost", listed, stored)
	}
	alike := map[bson.Type]bool{}
	for f, stored := range theirs.examples {
		if listed, found := s.otherInFamily(f); found && !s.partial {
			return rewritten(listed, stored)
		}
		alike[kind(stored)] = alike[kind(stored)] || s.hasShape(f.shape)
	}
	for f, listed := range s.examples {
		// A deleted _id may have been the last of its form. That is believed of
		// a string while the collection has others, and never of a document.
		suspect := kind(listed) == bson.TypeEmbeddedDocument || kind(listed) == bson.TypeString && !theirs.kinds[bson.TypeString]
		if stored, found := theirs.otherInFamily(f); found && suspect {
			return rewritten(listed, stored)
		}
	}
	shared := false
	for _, stored := range held {
		if !s.kinds[kind(stored)] {
			continue
		}
		shared = true
		if !alike[kind(stored)] {
			return fmt.Errorf("no _id that it lists has the fields and types of those in the collection, such as %.200v", stored)
		}
	}
	if !shared {
		return fmt.Errorf("it lists no _id of a type that the collection holds, such as %.200v", held[0])
	}
	return nil
}

// otherInFamily returns an _id of f's family, if the set has one and lacks f itself.
func (s *formSet) otherInFamily(f form) (id bson.RawValue, found bool) {
	if _, has := s.examples[f]; has {
		return id, false
	}
	for other, id := range s.examples {
		if other.family == f.family {
			return id, true
		}
	}
	return id, false
}

func (s *formSet) hasShape(shape string) bool {
	for f := range s.examples {
		if f.shape == shape {
			return true
		}
	}
	return false
}
