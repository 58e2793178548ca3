package changestream

import (
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
)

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
