// Package input registers the mongodb_cdc input with Benthos. A custom
// distribution needs this one blank import, which registers nothing else:
//
//	import _ "github.com/mongocdc/mongocdc/input"
//
// It is the adapter between Benthos and the engine, which makes every decision:
// one loop passes events in and carries commands out. A loop and its engine last
// for at most one term of the lease.
//
//	input.go  Benthos's goroutine: Connect, ReadBatch and Close
//	lease.go  a goroutine that keeps the lease, and begins and ends each term
//	terms.go  a goroutine that starts and closes the loops of each term
//	loop.go   the engine's goroutine, which owns the workers
//
// One of the workers, in requests.go, reads the child input that asks for copies.
package input
