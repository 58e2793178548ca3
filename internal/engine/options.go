package engine

import (
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Options is what the engine needs of the configuration.
type Options struct {
	Scope cdc.Scope
	// Checkpoint says where the checkpoint is kept, for logs and errors.
	Checkpoint string
	// Interval is the time between checkpoints. Zero stores every ack.
	Interval time.Duration
	// StartAt is where a fresh start begins. Zero is now.
	StartAt time.Time
	// PollTime is how long an idle stream takes for a page.
	PollTime time.Duration

	// Snapshot has each collection copied when it is first captured.
	Snapshot      bool
	SnapshotOrder SnapshotOrder
	Backfills     []Backfill

	OnGap GapAction
	// ChangedAt holds the field by which a repair skips the documents that last
	// changed more than Margin before the gap.
	ChangedAt cdc.PerCollection[string]
	Margin    time.Duration
	KnownKeys bool
	// KeyBytes bounds the remembered keys. Zero remembers none. The source's keys
	// are listed anew once half of them are stale, and LeastStale at least.
	KeyBytes, LeastStale int64
	OnDrop               DropAction
	StopWhen             StopWhen

	// Filters holds a digest of each collection's filter, to notice an edit.
	Filters cdc.PerCollection[string]

	// Excluding lists, in order, the names that have excluded fields of their own.
	Excluding     []string
	ControlEvents bool

	// Limit is the most messages in flight.
	Limit       int
	Ordering    Ordering
	ReplayNacks bool
	Budget      Budget
}

// Backfill is a copy that the user asked for by id.
type Backfill struct {
	ID string
	// Namespace has no Database if the backfill is for every database.
	Namespace cdc.Namespace
	// Filter is nil to copy every document.
	Filter cdc.Document
}

// SnapshotOrder says how the first copy shares the output with the stream.
type SnapshotOrder string

// The values of snapshot_order.
const (
	BeforeStream SnapshotOrder = "before_stream"
	Interleaved  SnapshotOrder = "interleaved"
)

// Ordering says how the changes of one document are kept in order.
type Ordering string

// The values of ordering.
const (
	OrderByDocument Ordering = "document"
	OrderStrictly   Ordering = "strict"
	OrderNone       Ordering = "none"
)

// GapAction says what follows when the position has left the oplog.
type GapAction string

// The actions.
const (
	Fail   GapAction = "fail"
	Reset  GapAction = "reset"
	Repair GapAction = "repair"
)

// DropAction says what becomes of the rows of a collection that is dropped or renamed away.
type DropAction string

// The values of on_drop.
const (
	KeepRows   DropAction = "keep"
	DeleteRows DropAction = "delete"
)

// StopWhen says when the input ends by itself.
type StopWhen string

// The values of stop_when.
const (
	Never    StopWhen = "never"
	Copied   StopWhen = "copied"
	CaughtUp StopWhen = "caught_up"
)
