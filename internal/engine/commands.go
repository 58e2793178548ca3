package engine

import (
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Command is something that the engine wants done.
type Command interface{ command() }

// Task identifies work on MongoDB. Open, Describe, Scan and ListKeys each begin
// one. It gives one event, and one more for each Next, until End.
type Task uint64

const noTask Task = 0

// Batch identifies a Send.
type Batch uint64

type (
	// Open connects, checks the deployment and opens the stream. A position that
	// has left the oplog fails it with a *cdc.LostError.
	Open struct {
		Task Task
		// After is the position to resume after. With cdc.NoPosition the stream
		// begins at the time At, or now if that is zero.
		After cdc.Position
		At    time.Time
		// LastChange is the time of the last change that was read before After, and
		// Shards is what the last Opened gave. Either is zero if it is not known.
		LastChange cdc.Time
		Shards     []string
		// Review asks for the checks of the configuration that are made once, and
		// Backfills holds those whose filters are to be tried.
		Review    bool
		Backfills []Backfill
		PageBytes int
	}
	// Describe describes a collection for a copy's turn. Unless it has the UUID
	// Planned, it is also cut into at most Ranges ranges, if it exists.
	Describe struct {
		Task      Task
		Namespace cdc.Namespace
		Planned   cdc.UUID
		Ranges    int
	}
	// Scan reads a range, as it is no earlier than After. A lost cursor fails it
	// with cdc.ErrCursorLost, and another collection under the name with
	// cdc.ErrReplaced.
	Scan struct {
		Task       Task
		Collection *cdc.Collection
		Range      cdc.Range
		After      cdc.Time
		// Filter, if set, is a query that the documents must match. Otherwise
		// ChangedAt, if set, is a field that must not be a date before Since.
		Filter    cdc.Document
		ChangedAt string
		Since     time.Time
		// PageBytes and AverageBytes set the size of the first page.
		PageBytes, AverageBytes int
	}
	// ListKeys reads and vets the whole of known_keys.
	ListKeys struct{ Task Task }
	// Next asks for a task's next event. Keys are checked no earlier than After.
	Next struct {
		Task  Task
		After cdc.Time
	}
	// End ends a task.
	End struct{ Task Task }

	// Encode turns items into messages until they reach Bytes. One runs at a time.
	Encode struct {
		Content cdc.Content
		Bytes   int
	}
	// Send hands a batch to the pipeline.
	Send struct {
		Batch    Batch
		Messages []*cdc.Message
	}
	// Save writes the checkpoint. One runs at a time.
	Save struct{ Update checkpoint.Update }
	// Forget drops the schema and the metrics of a collection that has gone. No
	// Encode is running.
	Forget struct{ Namespace cdc.Namespace }

	// Connected says that the input is ready.
	Connected struct{}
	// Disconnected says why it is not. The engine tries again by itself.
	Disconnected struct{ Err error }
	// Stopped is the last command. Err says why the checkpoint is not stored.
	Stopped struct{ Err error }

	// Log is a line for the log.
	Log struct {
		Level Level
		Text  string
	}
	// CountError adds one to errors_total.
	CountError struct{ Kind ErrorKind }
	// CountGap adds to gaps_total.
	CountGap struct{ Action GapAction }
	// ShowProgress gives the acked progress of a collection's latest copy.
	ShowProgress struct {
		Namespace       cdc.Namespace
		Done, Estimated int64
	}
	// ShowHealth gives the other gauges, once a second.
	ShowHealth struct {
		Lag                             time.Duration
		MessagesInFlight, BytesInFlight int
	}
)

// Level is the severity of a Log.
type Level uint8

// The levels.
const (
	Info Level = iota
	Warn
	Error
)

// ErrorKind is the label of errors_total.
type ErrorKind string

// The kinds.
const (
	ConnectError      ErrorKind = "connect"
	ReadError         ErrorKind = "read"
	CopyError         ErrorKind = "copy"
	LostPositionError ErrorKind = "lost_position"
	CheckpointError   ErrorKind = "checkpoint"
	KnownKeysError    ErrorKind = "known_keys"
	RejectedError     ErrorKind = "rejected"
	DroppedError      ErrorKind = "dropped"
)

// ErrorKinds lists them all.
func ErrorKinds() []ErrorKind {
	return []ErrorKind{ConnectError, ReadError, CopyError, LostPositionError, CheckpointError, KnownKeysError, RejectedError, DroppedError}
}

func (Open) command()         {}
func (Describe) command()     {}
func (Scan) command()         {}
func (ListKeys) command()     {}
func (Next) command()         {}
func (End) command()          {}
func (Encode) command()       {}
func (Send) command()         {}
func (Save) command()         {}
func (Forget) command()       {}
func (Connected) command()    {}
func (Disconnected) command() {}
func (Stopped) command()      {}
func (Log) command()          {}
func (CountError) command()   {}
func (CountGap) command()     {}
func (ShowProgress) command() {}
func (ShowHealth) command()   {}
