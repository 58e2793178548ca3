package engine

import (
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Command is something that the engine wants done.
type Command interface{ command() }

// Task identifies work that lasts no longer than a connection. Each command that
// has one, but for Next and End, begins it. It gives one event, and one more for each Next, until End.
type Task uint64

const noTask Task = 0

// Request identifies a Requested.
type Request uint64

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
		Review                bool
		Backfills             []Backfill
		PageBytes, SliceBytes int
	}
	// Describe describes a collection for a copy's turn. Unless it has the UUID
	// Planned, it is also cut into at most Ranges ranges, if it exists.
	Describe struct {
		Task      Task
		Namespace cdc.Namespace
		Planned   cdc.UUID
		Ranges    int
		// Sample asks for one even if the plan holds: its schema may not have been stored.
		Sample bool
	}
	// Scan reads a range, as it is no earlier than After. A lost cursor fails it
	// with cdc.ErrCursorLost, and another collection under the name with
	// cdc.ErrReplaced. One that is the fault of Filter has cdc.ErrFilterFails.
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
	// CheckKnownKeys reads and vets the whole of known_keys, and then checks them.
	CheckKnownKeys struct{ Task Task }
	// SweepKeys checks some collections' remembered keys, in the pieces from First
	// through Last. A collection that is replaced fails it with cdc.ErrReplaced.
	SweepKeys struct {
		Task        Task
		First, Last int64
		Collections []cdc.Namespace
		PageBytes   int
	}
	// ListSourceKeys remembers every key of the source. It stops early once the
	// log's Bytes have passed Limit.
	ListSourceKeys struct {
		Task  Task
		Limit int64
	}
	// CarryKeys remembers again the keys that the pieces from First through Last
	// have of the collections in Always, and of those in Left that are not in Never.
	CarryKeys struct {
		Task          Task
		First, Last   int64
		Always, Never map[cdc.Namespace]bool
		Left          checkpoint.NameSet
		Limit         int64
	}
	// VerifyKeys reads the pieces from First through Last.
	VerifyKeys struct {
		Task        Task
		First, Last int64
	}
	// TrimKeys deletes the pieces from Oldest up to First.
	TrimKeys struct {
		Task          Task
		Oldest, First int64
	}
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
	// Recall opens the log of remembered keys. If Keys is zero, it first deletes
	// whatever the cache has of one.
	Recall struct{ Keys checkpoint.Keys }
	// Remember stores the keys of some messages. One runs at a time.
	Remember struct{ Messages []*cdc.Message }
	// Answer says that a request is stored, or why it is refused.
	Answer struct {
		Request Request
		Err     error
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
	// Stopped is the last command, after a Stop or when stop_when is met. Err says
	// why the checkpoint is not stored, or why the result is partial.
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
	ConnectError         ErrorKind = "connect"
	ReadError            ErrorKind = "read"
	CopyError            ErrorKind = "copy"
	LostPositionError    ErrorKind = "lost_position"
	CheckpointError      ErrorKind = "checkpoint"
	KnownKeysError       ErrorKind = "known_keys"
	RememberedKeysError  ErrorKind = "remembered_keys"
	MissingDeletesError  ErrorKind = "missing_deletes"
	OtherDeploymentError ErrorKind = "other_deployment"
	RequestError         ErrorKind = "request"
	RejectedError        ErrorKind = "rejected"
	DroppedError         ErrorKind = "dropped"
)

// ErrorKinds lists them all.
func ErrorKinds() []ErrorKind {
	return []ErrorKind{
		ConnectError, ReadError, CopyError, LostPositionError, CheckpointError, KnownKeysError, RememberedKeysError,
		MissingDeletesError, OtherDeploymentError, RequestError, RejectedError, DroppedError,
	}
}

func (Open) command()           {}
func (Describe) command()       {}
func (Scan) command()           {}
func (CheckKnownKeys) command() {}
func (SweepKeys) command()      {}
func (ListSourceKeys) command() {}
func (CarryKeys) command()      {}
func (VerifyKeys) command()     {}
func (TrimKeys) command()       {}
func (Recall) command()         {}
func (Remember) command()       {}
func (Answer) command()         {}
func (Next) command()           {}
func (End) command()            {}
func (Encode) command()         {}
func (Send) command()           {}
func (Save) command()           {}
func (Forget) command()         {}
func (Connected) command()      {}
func (Disconnected) command()   {}
func (Stopped) command()        {}
func (Log) command()            {}
func (CountError) command()     {}
func (CountGap) command()       {}
func (ShowProgress) command()   {}
func (ShowHealth) command()     {}

// Keeps reports whether the keys of a collection are carried.
func (c CarryKeys) Keeps(ns cdc.Namespace) bool {
	return c.Always[ns] || !c.Never[ns] && c.Left.MayHave(ns)
}

// Upkeep is a command on the log of remembered keys that one event answers.
type Upkeep interface {
	Command
	// UpkeepTask returns the task that it begins.
	UpkeepTask() Task
}

// UpkeepTask returns Task.
func (c ListSourceKeys) UpkeepTask() Task { return c.Task }

// UpkeepTask returns Task.
func (c CarryKeys) UpkeepTask() Task { return c.Task }

// UpkeepTask returns Task.
func (c VerifyKeys) UpkeepTask() Task { return c.Task }

// UpkeepTask returns Task.
func (c TrimKeys) UpkeepTask() Task { return c.Task }
