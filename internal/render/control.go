package render

import (
	"encoding/json"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// control adds the message for a control event, whose body has the same members in every mode.
func (e *Encoder) control(c *cdc.Control) error {
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	encoded := bson.Raw(body)
	if e.opts.BSON {
		encoded = nil
		if err := bson.UnmarshalExtJSON(body, false, &encoded); err != nil {
			return err
		}
	}
	e.bodies = append(e.bodies, encoded...)
	p := parts{
		operation: c.Operation, namespace: cdc.Namespace{Database: c.Database, Collection: c.Collection},
		time: c.Time, id: newEventID(append(body, c.Identity...)),
	}
	if c.Copying != nil {
		p.reason = c.Reason
	}
	return e.finish(&p)
}
