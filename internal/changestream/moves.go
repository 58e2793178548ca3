package changestream

import (
	"bytes"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// A move is a change of a document's key: of its shard key, or of the type of its
// _id, as from long 7 to int 7. Within a shard the server reports it as one event
// under the old key. Across shards it is a transaction of a delete and an insert,
// in either order. Both become a delete of the old key and then the document
// under the new one.

// spellsOutShardKeys reports whether that is done for a change of shard key.
func (r *resolver) spellsOutShardKeys() bool {
	return r.src.Mongos && (r.src.Mode == cdc.UpdateLookup || r.src.Mode == cdc.Images)
}

// orderMoves pairs the halves of each move across shards, and puts the delete
// first. Two changes are halves only if no other change of their _id lies between.
func orderMoves(changes []change) {
	type document struct {
		cdc.Namespace
		id string
	}
	latest := map[document]int{} // the index of a transaction's change
	for i := range changes {
		c := changes[i]
		if c.Session == nil && len(latest) == 0 || !c.Operation.OnDocument() || !c.Collection.MayHaveTwins() {
			continue
		}
		d := document{c.Namespace, cdc.ComparableID(c.Key)}
		at, follows := latest[d]
		latest[d] = i
		if c.Session == nil {
			delete(latest, d)
			continue
		}
		switch before := &changes[at]; {
		// Each shard stamps its own commit, so the times of the halves say nothing.
		case !follows || !bytes.Equal(before.Session, c.Session) || before.Transaction != c.Transaction:
		case before.Operation == cdc.Delete && c.Operation == cdc.Insert:
			before.paired = true
		case before.Operation == cdc.Insert && c.Operation == cdc.Delete && !bytes.Equal(before.Key, c.Key):
			c.Unfinished, c.paired = true, true
			copy(changes[at+1:i+1], changes[at:i])
			changes[at] = c
			latest[d] = at
			for other, index := range latest {
				if index >= at {
					latest[other] = index + 1
				}
			}
		}
	}
}

// mayBeHalfAMove reports whether a delete may belong to an insert that has
// already gone out, in an earlier page or before a restart. For a consumer who
// goes by _id the delete would undo that insert, so the document is sent again.
func mayBeHalfAMove(c *change) bool {
	return c.Operation == cdc.Delete && c.Session != nil && c.Collection.MayHaveTwins() && !c.paired
}

// appendHalfMove appends a delete, and then the documents that still have its _id.
func (c *change) appendHalfMove(out []change, documents []bson.Raw) []change {
	out = append(out, *c)
	for _, doc := range documents {
		// One under the deleted key was put there by a change that is still to come.
		if again := c.derive(cdc.Insert, doc); c.Collection.KeyHidden || !bytes.Equal(again.Key, c.Key) {
			out = append(out, again)
		}
	}
	return out
}

// mayHaveMoved reports whether the change may be a move that the mode spells out.
func (r *resolver) mayHaveMoved(c *change) bool {
	if c.Operation != cdc.Update && c.Operation != cdc.Replace {
		return false
	}
	return c.mayRetypeID() || r.spellsOutShardKeys() && c.mayWriteShardKey()
}

// mayRetypeID reports whether an update or a replace may have swapped _id for an
// equal value with other bytes, which a replacement or a pipeline is allowed to do.
func (c *change) mayRetypeID() bool {
	if c.Document != nil {
		return !sameID(c.Document, c.Key)
	}
	if c.filter != nil {
		return c.writes(inID)
	}
	return c.omitted != 0 || setsID(c.Description)
}

func sameID(a, b bson.Raw) bool { return cdc.ID(a).Equal(cdc.ID(b)) }

// mayWriteShardKey reports whether an update or a replace may have written to a
// field of the shard key.
func (c *change) mayWriteShardKey() bool {
	if !c.Collection.MayHaveTwins() || c.Operation == cdc.Replace || c.omitted != 0 {
		return c.Collection.MayHaveTwins()
	}
	fields := c.Collection.ShardKey
	if c.Collection.KeyHidden {
		fields = cdc.FieldNames(c.Key)
	}
	return slices.ContainsFunc(cdc.Edits(c.Description), func(e cdc.Edit) bool {
		return slices.ContainsFunc(fields, func(field string) bool { return overlaps(e.Path, field) })
	})
}

// appendMove appends a delete of the change's key, unless one of the documents
// still has it, and then op on each document under its own key. A lookup cannot
// tell the moved document from a twin; sending both is a duplicate at worst.
func (c *change) appendMove(out []change, op cdc.Operation, documents []bson.Raw) []change {
	var parts []change
	for _, doc := range documents {
		parts = append(parts, c.derive(op, doc))
	}
	stays := slices.ContainsFunc(parts, func(part change) bool {
		return bytes.Equal(part.Key, c.Key) || c.Collection.KeyHidden && sameID(part.Key, c.Key)
	})
	if !stays {
		gone := *c
		gone.Operation, gone.Document, gone.Missing = cdc.Delete, nil, false
		out = append(out, gone)
	}
	return append(out, parts...)
}

// appendRetyped appends what follows an event that has retyped _id, where the event
// itself goes out as it came: a delete of its key, and an insert of each document.
func (c *change) appendRetyped(out []change, documents []bson.Raw) []change {
	first := len(out)
	out = c.appendMove(out, cdc.Insert, documents)
	for i := first; i < len(out); i++ {
		out[i].Derived, out[i].Before = true, nil
	}
	return out
}

// derive returns the change as an operation on doc, under doc's own key.
func (c *change) derive(op cdc.Operation, doc bson.Raw) change {
	part := *c
	part.Operation, part.Document, part.Missing = op, doc, false
	part.Key = c.Collection.AppendKey(nil, doc)
	part.Derived = op != c.Operation || !bytes.Equal(part.Key, c.Key)
	if op == cdc.Insert {
		part.Before = nil
	}
	return part
}

// setsID reports whether an update description sets _id or a part of it. It runs
// for every update, and so does not list the edits.
func setsID(description bson.Raw) bool {
	for name := range cdc.Fields(description.Lookup("updatedFields").Value) {
		if string(name) == "_id" || bytes.HasPrefix(name, []byte("_id.")) {
			return true
		}
	}
	return false
}

// overlaps reports whether one dotted path is the other or lies within it.
func overlaps(a, b string) bool {
	return strings.HasPrefix(a+".", b+".") || strings.HasPrefix(b+".", a+".")
}
