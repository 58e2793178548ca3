package render

import (
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/source"
)

// Change adds the message for an operation on a document.
func (e *Encoder) Change(c *changestream.Change) error {
	return blame(e.change(*c), c.Collection, c.Key)
}

func (e *Encoder) change(c changestream.Change) (err error) {
	mode := e.conf.DocumentMode
	describesUpdate := c.Operation == changestream.Update && (mode == config.PartialUpdate || mode == config.ChangeEvent)
	if c.Before, err = e.admit(c.Collection, c.Before); err != nil {
		return err
	}
	if c.Document, err = e.admit(c.Collection, c.Document); err != nil {
		return err
	}
	if describesUpdate {
		if c.Description, err = c.Collection.Excluded.UpdateDescription(c.Description); err != nil {
			return err
		}
	}

	e.hashed = append(e.hashed[:0], c.Token...)
	if c.Derived {
		e.hashed = append(append(e.hashed, c.Operation...), c.Key...)
	}
	p := parts{
		operation: string(c.Operation), collection: c.Collection.Name, schema: e.tracker.Value(),
		time: c.Time, id: newEventID(e.hashed), key: c.Key, session: c.Session, transaction: c.Transaction,
		whole: !describesUpdate && !c.Missing && !c.Collection.MayHaveTwins(), missing: c.Missing,
	}

	switch {
	case mode == config.ChangeEvent && c.Derived:
		err = e.appendOwnEvent(&p, c.Document)
	case mode == config.ChangeEvent:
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
	if mode == config.Images && c.Document != nil {
		p.before = c.Before
	}
	return e.finish(&p)
}

func (e *Encoder) appendDocument(doc bson.Raw) (err error) {
	e.bodies, err = extjson.AppendDocument(e.bodies, doc, e.conf.JSONMode)
	return err
}

// appendMember appends prefix and then a value.
func (e *Encoder) appendMember(prefix string, value bson.RawValue) (err error) {
	e.bodies, err = extjson.AppendValue(append(e.bodies, prefix...), value, e.conf.JSONMode)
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
func (e *Encoder) appendEvent(c *changestream.Change) error {
	separator := byte('{')
	for name, value := range source.Fields(c.Event) {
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
	if c.Operation == changestream.Update && e.conf.FullDocument == config.LookedUp {
		if err := e.appendMember(`,"fullDocument":`, embedded(c.Document)); err != nil {
			return err
		}
	}
	e.bodies = append(e.bodies, '}')
	return nil
}

// appendOperations writes the body of an update in partial_update mode.
func (e *Encoder) appendOperations(c *changestream.Change) error {
	if err := e.appendMember(`{"_id":`, source.ID(c.Key)); err != nil {
		return err
	}
	e.bodies = append(e.bodies, `,"operations":[`...)
	for i, edit := range changestream.Edits(c.Description) {
		if i > 0 {
			e.bodies = append(e.bodies, ',')
		}
		e.bodies = append(e.bodies, `{"path":`...)
		separator := byte('[')
		for _, component := range edit.Names {
			e.bodies, separator = extjson.AppendString(append(e.bodies, separator), component), ','
		}
		e.bodies = append(append(append(e.bodies, `],"type":"`...), edit.Kind...), `","value":`...)
		if length, isNumber := edit.Value.AsInt64OK(); isNumber && edit.Kind == changestream.Truncate {
			e.bodies = strconv.AppendInt(e.bodies, length, 10)
		} else if err := e.appendMember("", edit.Value); err != nil {
			return err
		}
		e.bodies = append(e.bodies, '}')
	}
	e.bodies = append(e.bodies, "]}"...)
	return nil
}
