package changestream

import (
	"bytes"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/source"
)

// An orphan is the stale copy of a document that a chunk migration leaves on the
// old shard. Before MongoDB 5.3 a write that goes to every shard also changes
// orphans, and the event looks like one of the live document. A lookup through
// mongos sees no orphans, so it has the last word on each such change.

// mayBeOfOrphan reports whether the change must be checked by a lookup. A
// transaction and a change of shard key go only to the shard that owns the key.
func (r *resolver) mayBeOfOrphan(c *Change) bool {
	sharded := c.Collection.ShardKey != nil || c.Collection.KeyHidden
	return sharded && !r.src.Version.AtLeast(5, 3) && r.conf.DocumentMode != config.ChangeEvent &&
		c.Operation != Insert && c.Session == nil && (c.Document == nil || source.HasKey(c.Document, c.Key))
}

// appendDeleteOfOrphan appends a delete, and then the document if it is still
// there. One that was really deleted and inserted again is a duplicate.
func (c *Change) appendDeleteOfOrphan(out []Change, live []bson.Raw) []Change {
	out = append(out, *c)
	for _, doc := range live {
		if again := c.derive(Insert, doc); c.Collection.KeyHidden || bytes.Equal(again.Key, c.Key) {
			out = append(out, again)
		}
	}
	return out
}

// appendEditsOfOrphan appends a partial update whose Document was looked up, and
// then that document if it does not show the update's edits.
func (c *Change) appendEditsOfOrphan(out []Change) []Change {
	live := c.Document
	c.Document, c.Missing = nil, false
	out = append(out, *c)
	if live != nil && slices.ContainsFunc(Edits(c.Description), func(e Edit) bool { return !e.showsIn(live) }) {
		out = append(out, c.derive(Replace, live))
	}
	return out
}
