package engine

import (
	"strings"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// restructure handles an event on a whole collection or database.
func (e *Engine) restructure(c *cdc.Change) {
	e.flushEdits()
	scope := e.opts.Scope
	from, to := scope.Captures(c.Namespace), scope.Captures(c.To)
	var control *cdc.Control
	switch c.Operation {
	case cdc.Create, cdc.Rekey:
		if from {
			e.meetChange(c)
		}
		// The descriptions may all be newer than the changes that had the old keys.
		if from && c.Operation == cdc.Rekey {
			e.sweepIsDue(c.Namespace, cdc.Rekeyed)
		}
	case cdc.DropDatabase:
		if scope.HasDatabase(c.Namespace.Database) {
			control = &cdc.Control{Operation: "drop_database", Database: c.Namespace.Database}
			e.logf(Warn, "Database %q was dropped; %s, and capture goes on", c.Namespace.Database, e.fateOfRows())
		}
	default:
		e.aliasesAfter(c)
		if from || to {
			control = e.dropOrRename(c, from, to)
		}
	}
	e.edit(checkpoint.Advance{Position: c.Position(), Event: checkpoint.Event{Time: c.Time}})
	if control != nil {
		control.Time, control.Identity = c.Time, string(c.Token)
	}
	e.announce(control)
}

// dropOrRename is told which of the two names are captured.
func (e *Engine) dropOrRename(c *cdc.Change, from, to bool) *cdc.Control {
	subject := c.To
	if to {
		e.replace(c.To)
		e.stream.sightings[c.To] = sighting{uuid: c.UUID, at: c.Time}
	}
	if from {
		subject = c.Namespace
		e.leave(c.Namespace)
		e.forgetIfGone(c.Namespace)
	}
	// A drop has a description if it may be no drop, and a sink that acts on it needs the documents again.
	if from && c.Operation == cdc.Drop && c.Collection != nil && c.Collection.Exists() {
		e.replace(c.Namespace)
	}
	control := &cdc.Control{Operation: string(c.Operation), Database: subject.Database, Collection: subject.Collection}
	if c.Operation == cdc.Drop {
		e.logf(Warn, "Collection %q was dropped; %s, and it is captured again once it is created", e.name(subject), e.fateOfRows())
		return control
	}
	var fates []string
	if from {
		fates = append(fates, "under the old name, "+e.fateOfRows())
	}
	if to && e.opts.Snapshot {
		fates = append(fates, "it is copied under the new name")
	} else if to {
		fates = append(fates, "its documents are not emitted under the new name, because stream_snapshot is false")
	}
	e.logf(Warn, "Collection %q was renamed to %q; %s", e.name(c.Namespace), e.name(c.To), strings.Join(fates, "; "))
	control.Renamed = &cdc.Renamed{From: cdc.Name(c.Namespace), To: cdc.Name(c.To)}
	return control
}

func (e *Engine) fateOfRows() string {
	switch {
	case e.opts.OnDrop == DeleteRows:
		return "its rows are deleted"
	case e.opts.KeyBytes > 0:
		return "its rows stay until the name is in use again"
	default:
		return "no deletes are emitted for it"
	}
}
