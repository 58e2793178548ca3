package changestream

import (
	"bytes"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// An orphan is the stale copy of a document that a chunk migration leaves on the
// old shard. Before MongoDB 5.3 a write that goes to every shard also changes
// orphans, and the event looks like one of the live document. A lookup through
// mongos sees no orphans, so it has the last word on each such change.

// mayBeOfOrphan reports whether the change must be checked by a lookup. A
// transaction and a change of shard key go only to the shard that owns the key.
func (r *resolver) mayBeOfOrphan(c *change) bool {
	sharded := c.Collection.ShardKey != nil || c.Collection.KeyHidden
	return sharded && !r.src.Version.AtLeast(5, 3) && r.src.Mode != cdc.ChangeEvent &&
		c.Operation != cdc.Insert && c.Session == nil && (c.Document == nil || cdc.HasKey(c.Document, c.Key))
}

// appendDeleteOfOrphan appends a delete, and then the document if it is still
// there. One that was really deleted and inserted again is a duplicate.
func (c *change) appendDeleteOfOrphan(out []change, live []bson.Raw) []change {
	out = append(out, *c)
	for _, doc := range live {
		if again := c.derive(cdc.Insert, doc); c.Collection.KeyHidden || bytes.Equal(again.Key, c.Key) {
			out = append(out, again)
		}
	}
	return out
}

// appendEditsOfOrphan appends a partial update whose Document was looked up, and
// then that document if it does not show the update's edits.
func (c *change) appendEditsOfOrphan(out []change) []change {
	live := c.Document
	c.Document, c.Missing = nil, false
	out = append(out, *c)
	if live != nil && slices.ContainsFunc(cdc.Edits(c.Description), func(e cdc.Edit) bool { return !e.ShowsIn(live) }) {
		out = append(out, c.derive(cdc.Replace, live))
	}
	return out
}
