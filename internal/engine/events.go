package engine

import "github.com/mongocdc/mongocdc/internal/cdc"

// Event is something that has happened outside the engine.
type Event interface{ event() }

type (
	// Opened is the first event of an Open task. StreamPages follow.
	Opened struct {
		Task Task
		// Position is where the stream begins.
		Position cdc.Position
		// Collections lists, in order, the captured ones that exist, as they were
		// no earlier than Position.
		Collections []*cdc.Collection
		// SeenAt is a cluster time by which they were listed.
		SeenAt cdc.Time
		// Shards lists the shards in order, if there are any and the user may see them.
		Shards []string
		// Warnings are what a review has found.
		Warnings []string
	}
	// StreamPage is the stream's next page.
	StreamPage struct {
		Task Task
		cdc.Page
	}
	// Described answers Describe.
	Described struct {
		Task       Task
		Collection *cdc.Collection
		// Count and AverageBytes are the server's estimates.
		Count        int64
		AverageBytes int
		// Ranges is set if the collection was cut.
		Ranges []cdc.Range
	}
	// ScanPage is a Scan's next run of documents in _id order, possibly empty.
	ScanPage struct {
		Task      Task
		Documents []cdc.Document
		// Rest is what is left of the range after them.
		Rest cdc.Range
		// Skipped counts, roughly, the documents that a filter passed over.
		Skipped int64
		// SeenAt, in the last page, is a cluster time by which the range was read.
		SeenAt cdc.Time
	}
	// KeysListed is the first event of a CheckKnownKeys or SweepKeys task.
	// KeysChecked follow.
	KeysListed struct {
		Task  Task
		Total int64
		// SeenAt is a cluster time by which the listing had ended. Absent says that
		// one of its collections did not exist by then.
		SeenAt cdc.Time
		Absent bool
	}
	// KeysChecked is the verdict on the next keys.
	KeysChecked struct {
		Task    Task
		Missing []cdc.Missing
		// Existing lists the collections that this step of a sweep has found to exist.
		Existing []cdc.Namespace
		// Done counts the keys that the task has passed, by the cluster time SeenAt.
		Done   int64
		SeenAt cdc.Time
		// Piece is the first that a sweep has not wholly checked. Damaged says that
		// it has passed one that is lost.
		Piece   int64
		Damaged bool
	}
	// SourceKeysListed answers ListSourceKeys.
	SourceKeysListed struct {
		Task Task
		// From is where the listing begins in the log: at the start of a piece.
		From cdc.Mark
		// Collections were listed whole, by the cluster time SeenAt.
		Collections []*cdc.Collection
		SeenAt      cdc.Time
		Log         KeyLog
	}
	// KeysTended answers VerifyKeys, CarryKeys and TrimKeys.
	KeysTended struct {
		Task Task
		// Carried counts the keys that were carried.
		Carried int64
		Log     KeyLog
	}
	// Failed is a task's last event.
	Failed struct {
		Task Task
		Err  error
	}

	// Encoded answers Encode with a message for each of the first items, and for
	// one at least, or else with an error.
	Encoded struct {
		Messages []cdc.Message
		Size     int
		Err      error
	}
	// Remembered answers Recall and Remember.
	Remembered struct {
		Log KeyLog
		Err error
	}
	// Requested is a request for a copy. An Answer follows.
	Requested struct {
		Request Request
		// Namespace has no Database if the copy is for every database.
		Namespace cdc.Namespace
		// Filter is nil to copy every document.
		Filter cdc.Document
	}
	// Wanted says that the pipeline waits for a batch. One Send answers it.
	Wanted struct{}
	// Acked answers Send.
	Acked struct {
		Batch Batch
		// Results is nil if every message is delivered.
		Results []cdc.Result
	}
	// Saved answers Save.
	Saved struct{ Err error }
	// Tick says only that time has passed.
	Tick struct{}
	// Stop ends every task and stores what is acked. Stopped answers it.
	Stop struct {
		// Rewrite has the checkpoint written even if it is unchanged.
		Rewrite bool
	}
)

// KeyLog is what some work has found of the log of remembered keys.
type KeyLog struct {
	End cdc.Mark
	// Damaged says that a piece is lost, and TooLong that a key could not be stored.
	Damaged, TooLong bool
	// Discarded says that Recall has found keys, and deleted them as asked.
	Discarded bool
	// Full says that the work stopped at its Limit, and so is not complete.
	Full bool
}

func (SourceKeysListed) event() {}
func (KeysTended) event()       {}
func (Remembered) event()       {}
func (Requested) event()        {}
func (Opened) event()           {}
func (StreamPage) event()       {}
func (Described) event()        {}
func (ScanPage) event()         {}
func (KeysListed) event()       {}
func (KeysChecked) event()      {}
func (Failed) event()           {}
func (Encoded) event()          {}
func (Wanted) event()           {}
func (Acked) event()            {}
func (Saved) event()            {}
func (Tick) event()             {}
func (Stop) event()             {}
