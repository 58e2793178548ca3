package render

import (
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

func (e *Encoder) appendDocument(doc bson.Raw) (err error) {
	if e.opts.BSON {
		e.bodies = append(e.bodies, doc...)
		return nil
	}
	e.bodies, err = extjson.AppendDocument(e.bodies, doc, e.opts.JSON)
	return err
}

// appendBuilt ends a document that was begun at the start of e.built, and makes it the body.
func (e *Encoder) appendBuilt(doc []byte) error {
	e.built = cdc.EndDocument(doc, 0)
	return e.appendDocument(e.built)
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
	_, event := bsoncore.AppendDocumentStart(e.built[:0])
	for name, value := range cdc.Fields(c.Event) {
		switch string(name) {
		case "fullDocument":
			value = embedded(c.Document)
		case "fullDocumentBeforeChange":
			value = embedded(c.Before)
		case "updateDescription":
			value = embedded(c.Description)
		}
		event = cdc.AppendField(event, string(name), value)
	}
	if c.Operation == cdc.Update && e.opts.FullDocument == cdc.LookedUp {
		event = cdc.AppendField(event, "fullDocument", embedded(c.Document))
	}
	return e.appendBuilt(event)
}

// appendOwnEvent writes a read or a derived change in the shape of a change event.
// It has no resume token, so its event id stands in.
func (e *Encoder) appendOwnEvent(p *parts, doc bson.Raw) error {
	e.hashed = p.id.appendTo(e.hashed[:0])
	_, event := bsoncore.AppendDocumentStart(e.built[:0])
	start, event := bsoncore.AppendDocumentElementStart(event, "_id")
	event = cdc.EndDocument(bsoncore.AppendStringElement(event, "_data", string(e.hashed)), start)
	event = bsoncore.AppendStringElement(event, "operationType", p.operation)
	start, event = bsoncore.AppendDocumentElementStart(event, "ns")
	event = bsoncore.AppendStringElement(event, "db", p.namespace.Database)
	event = cdc.EndDocument(bsoncore.AppendStringElement(event, "coll", p.namespace.Collection), start)
	event = bsoncore.AppendTimestampElement(event, "clusterTime", p.time.T, p.time.I)
	event = cdc.AppendField(event, "documentKey", embedded(p.key))
	if doc != nil {
		event = cdc.AppendField(event, "fullDocument", embedded(doc))
	}
	return e.appendBuilt(event)
}

// appendOperations writes the body of an update in partial_update mode.
func (e *Encoder) appendOperations(c *cdc.Change) error {
	if e.opts.BSON {
		return e.appendBSONOperations(c)
	}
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

// appendMember appends prefix and then a value, in JSON.
func (e *Encoder) appendMember(prefix string, value bson.RawValue) (err error) {
	e.bodies, err = extjson.AppendValue(append(e.bodies, prefix...), value, e.opts.JSON)
	return err
}

func (e *Encoder) appendBSONOperations(c *cdc.Change) error {
	operations := bsoncore.NewArrayBuilder()
	for _, edit := range cdc.Edits(c.Description) {
		path := bsoncore.NewArrayBuilder()
		for _, name := range edit.Names {
			path.AppendString(name)
		}
		operations.AppendDocument(bsoncore.NewDocumentBuilder().
			AppendArray("path", path.Build()).
			AppendString("type", string(edit.Kind)).
			AppendValue("value", bsoncore.Value{Type: bsoncore.Type(edit.Value.Type), Data: edit.Value.Value}).
			Build())
	}
	_, body := bsoncore.AppendDocumentStart(e.built[:0])
	return e.appendBuilt(bsoncore.AppendArrayElement(cdc.AppendField(body, "_id", cdc.ID(c.Key)), "operations", operations.Build()))
}
