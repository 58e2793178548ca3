package knownkeys

import (
	"fmt"
	"maps"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// mostForms bounds both the forms noted of a listing and the _ids sampled.
const mostForms = 1000

// census is the forms of the _ids that are listed for one collection.
type census struct {
	// examples holds the first _id of each form. Past mostForms or bytesPerStep
	// it takes only those of a new kind, and partial is set.
	examples map[form]bson.RawValue
	size     int
	partial  bool
	kinds    map[bson.Type]bool
}

func newCensus() *census {
	return &census{examples: map[form]bson.RawValue{}, kinds: map[bson.Type]bool{}}
}

func (c *census) note(id bson.RawValue) {
	f := formOf(id)
	if _, noted := c.examples[f]; noted {
		return
	}
	if c.kinds[kind(id)] && (len(c.examples) >= mostForms || c.size >= bytesPerStep) {
		c.partial = true
		return
	}
	c.examples[f], c.kinds[kind(id)] = id, true
	c.size += len(id.Value)
}

// telling returns the kinds of _id in the source that doubt needs to see.
func (c *census) telling() []bson.Type {
	kinds := append(slices.Collect(maps.Keys(c.kinds)), bson.TypeString)
	for f := range c.examples {
		kinds = append(kinds, bson.Type(f.family[0]))
	}
	return slices.Compact(slices.Sorted(slices.Values(kinds)))
}

// doubt says why the listed _ids may be missing from the source only because of
// how they are written, or returns nil. held is a sample of the source's, which
// is not empty.
func (c *census) doubt(held []bson.RawValue) error {
	theirs := newCensus()
	for _, id := range held {
		theirs.examples[formOf(id)], theirs.kinds[kind(id)] = id, true
	}
	rewritten := func(listed, stored bson.RawValue) error {
		return fmt.Errorf("it lists the _id %.200v where the collection has ones such as %.200v, so types or field order may have been lost", listed, stored)
	}
	alike := map[bson.Type]bool{}
	for f, stored := range theirs.examples {
		if listed, found := c.rival(f); found && !c.partial {
			return rewritten(listed, stored)
		}
		alike[kind(stored)] = alike[kind(stored)] || c.hasShape(f.shape)
	}
	for f, listed := range c.examples {
		// A deleted _id may have been the last of its form. That is believed of
		// a string while the collection has others, and never of a document.
		suspect := kind(listed) == bson.TypeEmbeddedDocument || kind(listed) == bson.TypeString && !theirs.kinds[bson.TypeString]
		if stored, found := theirs.rival(f); found && suspect {
			return rewritten(listed, stored)
		}
	}
	shared := false
	for _, stored := range held {
		if !c.kinds[kind(stored)] {
			continue
		}
		if shared = true; !alike[kind(stored)] {
			return fmt.Errorf("no _id that it lists has the fields and types of those in the collection, such as %.200v", stored)
		}
	}
	if !shared {
		return fmt.Errorf("it lists no _id of a type that the collection holds, such as %.200v", held[0])
	}
	return nil
}

// rival returns an _id of f's family, if the census has one and lacks f itself.
func (c *census) rival(f form) (id bson.RawValue, found bool) {
	if _, has := c.examples[f]; has {
		return id, false
	}
	for other, id := range c.examples {
		if other.family == f.family {
			return id, true
		}
	}
	return id, false
}

func (c *census) hasShape(shape string) bool {
	for f := range c.examples {
		if f.shape == shape {
			return true
		}
	}
	return false
}
