package source

import (
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/exclude"
)

// Collection describes a captured collection at one moment. It never changes.
type Collection struct {
	Name string
	// UUID is empty if the collection does not exist.
	UUID string
	// SeenAt is a cluster time by which the description was read.
	SeenAt    bson.Timestamp
	Validator bson.Raw
	Excluded  *exclude.Paths
	Images    bool
	// ShardKey lists the key's fields in pattern order. It is nil if the
	// collection is not sharded, or if KeyHidden is set.
	ShardKey []string
	// KeyHidden says that the collection is or may be sharded, by a key that the
	// user may not learn. Document keys are then _id alone.
	KeyHidden bool
}

// Exists reports whether the collection existed when it was described.
func (c *Collection) Exists() bool { return c.UUID != "" }

// MayHaveTwins reports whether two documents may have one _id, as they can on
// different shards.
func (c *Collection) MayHaveTwins() bool {
	return c.KeyHidden || slices.ContainsFunc(c.ShardKey, func(field string) bool { return field != "_id" })
}

// CheckExcluded refuses an excluded path that overlaps a field of the shard key.
func (c *Collection) CheckExcluded(keyFields []string) error {
	for _, field := range keyFields {
		if path, overlaps := c.Excluded.Overlap(field); overlaps {
			return fmt.Errorf("field exclude_fields: path %q overlaps %q in the shard key of collection %q, which identifies its documents; remove the path", path, field, c.Name)
		}
	}
	return nil
}
