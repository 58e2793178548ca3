package render

import (
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// change adds the message for an operation on a document.
func (e *Encoder) change(c cdc.Change) (err error) {
	mode := e.opts.Mode
	e.turnTo(c.Collection, c.UUID)
	describesUpdate := c.Operation == cdc.Update && (mode == cdc.PartialUpdate || mode == cdc.ChangeEvent)
	if c.Before, err = e.admit(c.Before); err != nil {
		return err
	}
	if c.Document, err = e.admit(c.Document); err != nil {
		return err
	}
	if describesUpdate {
		if c.Description, err = e.excluded.UpdateDescription(c.Description); err != nil {
			return err
		}
	}

	e.hashed = append(e.hashed[:0], c.Token...)
	if c.Derived {
		e.hashed = append(append(e.hashed, c.Operation...), c.Key...)
	}
	p := parts{
		operation: string(c.Operation), namespace: c.Collection.Namespace, schema: e.tracker.Value(),
		time: c.Time, id: newEventID(e.hashed), key: c.Key, session: c.Session, transaction: c.Transaction,
		whole: !describesUpdate && !c.Missing && !c.Collection.MayHaveTwins(), missing: c.Missing,
	}

	switch {
	case mode == cdc.ChangeEvent && c.Derived:
		err = e.appendOwnEvent(&p, c.Document)
	case mode == cdc.ChangeEvent:
		err = e.appendEvent(&c)
	case describesUpdate:
		err = e.appendOperations(&c)
	case c.Document != nil:
		err = e.appendDocument(c.Document)
	case c.Before != nil:
		err = e.appendDocument(c.Before)
	default:
		err = e.appendDocument(c.Key)
	}
	if err != nil {
		return err
	}

	if !c.Unfinished {
		e.key = c.AppendPosition(e.key[:0])
		p.resume = e.key
	}
	if mode == cdc.Images && c.Document != nil {
		p.before = c.Before
	}
	return e.finish(&p)
}

func (e *Encoder) appendDocument(doc bson.Raw) (err error) {
	e.bodies, err = extjson.AppendDocument(e.bodies, doc, e.opts.JSON)
	return err
}

// appendMember appends prefix and then a value.
func (e *Encoder) appendMember(prefix string, value bson.RawValue) (err error) {
	e.bodies, err = extjson.AppendValue(append(e.bodies, prefix...), value, e.opts.JSON)
	return err
}

func embedded(doc bson.Raw) bson.RawValue {
	if doc == nil {
		return bson.RawValue{Type: bson.TypeNull}
	}
	return bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: doc}
}

// appendEvent writes the event with the change's own documents in place of the
// server's, since those have had their excluded fields removed.
func (e *Encoder) appendEvent(c *cdc.Change) error {
	separator := byte('{')
	for name, value := range cdc.Fields(c.Event) {
		switch string(name) {
		case "fullDocument":
			value = embedded(c.Document)
		case "fullDocumentBeforeChange":
			value = embedded(c.Before)
		case "updateDescription":
			value = embedded(c.Description)
		}
		e.bodies, separator = extjson.AppendString(append(e.bodies, separator), string(name)), ','
		if err := e.appendMember(":", value); err != nil {
			return err
		}
	}
	if c.Operation == cdc.Update && e.opts.FullDocument == cdc.LookedUp {
		if err := e.appendMember(`,"fullDocument":`, embedded(c.Document)); err != nil {
			return err
		}
	}
	e.bodies = append(e.bodies, '}')
	return nil
}

// appendOperations writes the body of an update in partial_update mode.
func (e *Encoder) appendOperations(c *cdc.Change) error {
	if err := e.appendMember(`{"_id":`, cdc.ID(c.Key)); err != nil {
		return err
	}
	e.bodies = append(e.bodies, `,"operations":[`...)
	for i, edit := range cdc.Edits(c.Description) {
		if i > 0 {
			e.bodies = append(e.bodies, ',')
		}
		e.bodies = append(e.bodies, `{"path":`...)
		separator := byte('[')
		for _, component := range edit.Names {
			e.bodies, separator = extjson.AppendString(append(e.bodies, separator), component), ','
		}
		e.bodies = append(append(append(e.bodies, `],"type":"`...), edit.Kind...), `","value":`...)
		if length, isNumber := edit.Value.AsInt64OK(); isNumber && edit.Kind == cdc.Truncate {
			e.bodies = strconv.AppendInt(e.bodies, length, 10)
		} else if err := e.appendMember("", edit.Value); err != nil {
			return err
		}
		e.bodies = append(e.bodies, '}')
	}
	e.bodies = append(e.bodies, "]}"...)
	return nil
}
