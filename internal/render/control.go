package render

import (
	"encoding/json"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/changestream"
)

// Control is a control event. Its exported fields make up its body, which is
// the same in every document and JSON mode.
type Control struct {
	Operation  string `json:"operation"`
	Database   string `json:"database"`
	Collection string `json:"collection,omitempty"`
	*Renamed
	*Lost
	*Copying

	time bson.Timestamp
	// identity tells the event from others with the same body.
	identity string
}

// Renamed describes a rename.
type Renamed struct {
	From Namespace `json:"from"`
	To   Namespace `json:"to"`
}

// Namespace names a collection.
type Namespace struct {
	Database   string `json:"database"`
	Collection string `json:"collection"`
}

// Lost describes a gap.
type Lost struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Action is "repair" or "reset".
	Action          string `json:"action"`
	RecoversDeletes bool   `json:"recovers_deletes"`
}

// Copying describes a copy.
type Copying struct {
	Reason   checkpoint.Reason `json:"reason"`
	Backfill string            `json:"backfill,omitempty"`
	// Complete says that the copy reads every document. At its end, a row whose
	// last operation_time is before StartedAt is then one that the source lacks.
	Complete  bool            `json:"complete"`
	StartedAt json.RawMessage `json:"started_at"`
}

// Structural describes a drop or a rename. collection is the captured name that
// it concerns, or "" for a dropped database.
func Structural(c *changestream.Change, collection string) *Control {
	control := &Control{Operation: string(c.Operation), Collection: collection, time: c.Time, identity: string(c.Token)}
	if c.Operation == changestream.DropDatabase {
		control.Operation = "drop_database"
	}
	if c.Operation == changestream.Rename {
		control.Renamed = &Renamed{From: Namespace(c.Namespace), To: Namespace(c.To)}
	}
	return control
}

// Gap describes the span between a lost position and the one that replaces it.
func Gap(from, to checkpoint.Position, action string, recoversDeletes bool) *Control {
	lost := &Lost{Start: from.Time(), End: to.Time(), Action: action, RecoversDeletes: recoversDeletes}
	return &Control{Operation: "gap", Lost: lost, time: to.Timestamp(), identity: string(to)}
}

// CopyStart describes a copy that is about to begin.
func CopyStart(c *checkpoint.Copy) *Control { return copyEvent("snapshot_start", c) }

// CopyEnd describes a copy that has ended.
func CopyEnd(c *checkpoint.Copy) *Control { return copyEvent("snapshot_end", c) }

func copyEvent(operation string, c *checkpoint.Copy) *Control {
	copying := &Copying{Reason: c.Reason, Backfill: c.Backfill, Complete: c.Since == 0 && c.Filter == "", StartedAt: appendTime(nil, c.Started)}
	return &Control{Operation: operation, Collection: c.Collection, Copying: copying, time: c.Started}
}

// Control adds the message for a control event.
func (e *Encoder) Control(c *Control) error {
	c.Database = e.conf.Scope.Database
	body, err := json.Marshal(c)
	if err != nil {
		return err
	}
	e.bodies = append(e.bodies, body...)
	p := parts{operation: c.Operation, collection: c.Collection, time: c.time, id: newEventID(append(body, c.identity...))}
	if c.Copying != nil {
		p.reason = c.Reason
	}
	return e.finish(&p)
}
