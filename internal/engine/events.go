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
	}
	// KeysListed is the first event of a ListKeys task. KeysChecked follow.
	KeysListed struct {
		Task  Task
		Total int64
		// SeenAt is a cluster time by which the listing had ended. Absent says that
		// one of its collections did not exist by then.
		SeenAt cdc.Time
		Absent bool
	}
	// KeysChecked is the verdict on the next keys of a listing.
	KeysChecked struct {
		Task    Task
		Missing []cdc.Missing
		// Done counts the keys checked so far, by the cluster time SeenAt.
		Done   int64
		SeenAt cdc.Time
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
	Stop struct{}
)

func (Opened) event()      {}
func (StreamPage) event()  {}
func (Described) event()   {}
func (ScanPage) event()    {}
func (KeysListed) event()  {}
func (KeysChecked) event() {}
func (Failed) event()      {}
func (Encoded) event()     {}
func (Wanted) event()      {}
func (Acked) event()       {}
func (Saved) event()       {}
func (Tick) event()        {}
func (Stop) event()        {}
