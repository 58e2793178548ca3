package cdc

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Range is what is left to read of a span of the _id index. The JSON names are
// the checkpoint's.
type Range struct {
	// From is inclusive unless Past is set, and To is exclusive. Nil is no bound.
	From     Bound `json:"from,omitempty"`
	Past     bool  `json:"past,omitempty"`
	To       Bound `json:"to,omitempty"`
	Finished bool  `json:"finished,omitempty"`
}

// After returns what is left of r once the document with this _id is delivered.
// Where another document may have the same _id, the rest begins with it again.
func (r Range) After(id Bound, coll *Collection) Range {
	return Range{From: id, Past: !coll.MayHaveTwins(), To: r.To}
}

// StartsWith reports whether two ranges begin at the same _id.
func (r Range) StartsWith(other Range) bool {
	return SameValue(ID(bson.Raw(r.From)), ID(bson.Raw(other.From)))
}

// Bound is the BSON document {_id: value}, which keeps the value's exact type.
// It is never changed in place.
type Bound []byte

// Valid reports whether b is nil or of that form.
func (b Bound) Valid() bool {
	if b == nil {
		return true
	}
	fields, err := bson.Raw(b).Elements()
	return err == nil && len(fields) == 1 && fields[0].Key() == "_id"
}

func (b Bound) String() string {
	if b == nil {
		return "none"
	}
	return fmt.Sprint(ID(bson.Raw(b)))
}
