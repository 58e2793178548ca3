package render

import "github.com/mongocdc/mongocdc/internal/cdc"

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
		operation: string(c.Operation), namespace: c.Collection.Namespace, schema: e.tracker.Current(),
		time: c.Time, id: newEventID(e.hashed), key: c.Key, session: c.Session, transaction: c.Transaction,
		whole: !describesUpdate && !c.Missing && !c.Collection.MayHaveTwins(), missing: c.Missing,
		adds: c.Operation == cdc.Insert || c.Derived,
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
