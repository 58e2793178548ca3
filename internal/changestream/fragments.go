package changestream

import (
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// assembler joins the fragments of an event that the server split because it
// exceeds 16 MB. Each fragment has a token of its own and some top-level fields.
type assembler struct {
	fields []byte
	seen   int64
}

// open reports whether an event is part read. No position may be taken then.
func (a *assembler) open() bool { return a.seen > 0 }

// add takes a fragment and its splitEvent field. It returns the whole event,
// or nil if more fragments must come.
func (a *assembler) add(event, split bson.Raw) (bson.Raw, error) {
	number, _ := split.Lookup("fragment").AsInt64OK()
	total, _ := split.Lookup("of").AsInt64OK()
	if number != a.seen+1 {
		return nil, fmt.Errorf("fragment %d of a large change came where fragment %d was due", number, a.seen+1)
	}
	a.seen++
	for name, value := range cdc.Fields(event) {
		if string(name) != "_id" && string(name) != "splitEvent" {
			a.fields = cdc.AppendField(a.fields, string(name), value)
		}
	}
	if number < total {
		return nil, nil
	}
	// The last fragment's token is the one that resumes after the whole event.
	whole := bsoncore.BuildDocument(nil, cdc.AppendField(nil, "_id", cdc.ID(event)), a.fields)
	*a = assembler{}
	return whole, nil
}
