package exclude

import (
	"maps"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// ByCollection holds, under each name, its own paths and those of "*", of both
// exclude_fields and include_fields.
type ByCollection cdc.PerCollection[*Paths]

// Of returns the paths kept out of the messages of a collection that has gone by
// all these names. For one name it returns the same value each time.
func (b ByCollection) Of(names ...string) *Paths {
	var all *Paths
	for _, name := range names {
		all = all.Union(cdc.PerCollection[*Paths](b).Of(name))
	}
	return all
}

// Names returns the sorted names that have paths of their own.
func (b ByCollection) Names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(b)), func(name string) bool { return name == cdc.AnyCollection })
}

// Conceal returns an error that is fit to be shown: one that quotes no excluded
// value.
func (b ByCollection) Conceal(err error) error {
	if len(b) == 0 {
		return err
	}
	return Conceal(err)
}
