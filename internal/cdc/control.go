package cdc

import (
	"strconv"
	"time"
)

// Control is a control event. Its JSON is its body, which goes into its
// event_id and so must never change.
type Control struct {
	Operation  string `json:"operation"`
	Database   string `json:"database"`
	Collection string `json:"collection,omitempty"`
	*Renamed
	*Lost
	*Copying

	Time Time `json:"-"`
	// Identity tells the event from others with the same body.
	Identity string `json:"-"`
}

// IsControl reports whether a message with this operation metadata is a control event.
func IsControl(operation string) bool {
	switch operation {
	case "drop", "rename", "drop_database", "gap", "snapshot_start", "snapshot_end":
		return true
	}
	return false
}

// Renamed describes a rename.
type Renamed struct {
	From Name `json:"from"`
	To   Name `json:"to"`
}

// Name is a Namespace as a control event writes it.
type Name struct {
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
	Reason   Reason `json:"reason"`
	Backfill string `json:"backfill,omitempty"`
	// Complete says that the copy reads every document. At its end, a row whose
	// last operation_time is before StartedAt is then one that the source lacks.
	Complete  bool          `json:"complete"`
	StartedAt OperationTime `json:"started_at"`
}

// OperationTime is a cluster time as messages write it.
type OperationTime Time

// AppendTo appends the time in Extended JSON.
func (t OperationTime) AppendTo(dst []byte) []byte {
	dst = strconv.AppendUint(append(dst, `{"$timestamp":{"t":`...), uint64(t.T), 10)
	dst = strconv.AppendUint(append(dst, `,"i":`...), uint64(t.I), 10)
	return append(dst, "}}"...)
}

// MarshalJSON returns what AppendTo appends.
func (t OperationTime) MarshalJSON() ([]byte, error) { return t.AppendTo(nil), nil }
