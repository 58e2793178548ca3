package changestream

import (
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// An event cannot be judged by a filter: an update does not hold its document, and
// a stream has no collection's collation. So the events of a filtered collection
// come without values, and a lookup under the filter gives each its document.
//
// If that finds none, the destination can hold the document only if some change
// has made it stop matching. That change is a delete, and the others are dropped.

// withholdStages take the values out of the events of filtered collections. All
// the paths that an update has written are listed as removed.
func withholdStages(filters cdc.PerCollection[*mongodb.Filter]) []bson.D {
	byDefault, exceptions := filters[cdc.AnyCollection] != nil, bson.A{}
	for name, filter := range filters {
		if (filter != nil) != byDefault {
			exceptions = append(exceptions, name)
		}
	}
	if !byDefault && len(exceptions) == 0 {
		return nil
	}
	filtered := bson.M{"$ne": bson.A{byDefault, bson.M{"$in": bson.A{"$ns.coll", bson.M{"$literal": exceptions}}}}}
	paths := bson.M{"$concatArrays": bson.A{
		bson.M{"$map": bson.M{"input": bson.M{"$objectToArray": "$updateDescription.updatedFields"}, "in": "$$this.k"}},
		"$updateDescription.removedFields",
		bson.M{"$ifNull": bson.A{"$updateDescription.truncatedArrays.field", bson.A{}}},
	}}
	return []bson.D{{{Key: "$set", Value: bson.M{
		"fullDocument":      bson.M{"$cond": bson.A{filtered, "$$REMOVE", "$fullDocument"}},
		"updateDescription": bson.M{"$cond": bson.A{bson.M{"$and": bson.A{filtered, "$updateDescription"}}, bson.M{"removedFields": paths}, "$updateDescription"}},
	}}}}
}

// writes reports whether an update or a replace may have written to a path that matters.
func (c *change) writes(matters func(path string) bool) bool {
	return c.Operation == cdc.Replace || c.Operation == cdc.Update &&
		(c.omitted != 0 || slices.ContainsFunc(cdc.Edits(c.Description), func(e cdc.Edit) bool { return matters(e.Path) }))
}

func inID(path string) bool { return overlaps(path, "_id") }

// appendOutside appends what is due for a write whose document does not match, or has gone.
func (c *change) appendOutside(out []change) []change {
	if c.writes(c.filter.Reads) {
		return c.appendMove(out, c.Operation, nil)
	}
	return out
}
