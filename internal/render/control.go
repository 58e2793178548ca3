package render

import (
	"encoding/json"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// control adds the message for a control event, whose body is the same in every mode.
func (e *Encoder) control(c *cdc.Control) error {
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	e.bodies = append(e.bodies, body...)
	p := parts{
		operation: c.Operation, namespace: cdc.Namespace{Database: c.Database, Collection: c.Collection},
		time: c.Time, id: newEventID(append(body, c.Identity...)),
	}
	if c.Copying != nil {
		p.reason = c.Reason
	}
	return e.finish(&p)
}
