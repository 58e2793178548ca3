package changestream

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// Ignores reports whether ignore_updates leaves an update without a message.
func Ignores(src *mongodb.Source, coll *cdc.Collection, key, description bson.Raw) bool {
	c := change{filter: src.Filters.Of(coll.Collection)}
	c.Operation, c.Collection, c.Key, c.Description = cdc.Update, coll, key, description
	return c.onlyUpdates(src.IgnoredUpdates.Of(coll.Collection))
}

// onlyUpdates reports whether the change is an update of nothing but these paths.
// One that may give its document another key, or take it across its filter, is not.
func (c *change) onlyUpdates(paths *exclude.Paths) bool {
	if paths == nil || c.Operation != cdc.Update || c.moves || c.omitted != 0 {
		return false
	}
	edits := cdc.Edits(c.Description)
	matters := func(e cdc.Edit) bool {
		at := paths.Root()
		for _, name := range e.Names {
			at = at.Field([]byte(name))
		}
		return !at.Excluded() || inID(e.Path) || c.filter != nil && c.filter.Reads(e.Path)
	}
	return len(edits) > 0 && !slices.ContainsFunc(edits, matters) && !c.mayWriteShardKey()
}
