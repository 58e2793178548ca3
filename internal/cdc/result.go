package cdc

import "slices"

// Verdict is what is certain about a message.
type Verdict uint8

const (
	// Unknown means that the message must be sent again, even where rejected ones are dropped.
	Unknown Verdict = iota
	// Delivered means that every output took the message.
	Delivered
	// Rejected means that the message failed in a batch of its own.
	Rejected
)

// Result is what became of one message.
type Result struct {
	Verdict Verdict
	// Err is nil if the message was delivered. It is the message's own error if
	// it has one, and otherwise that of its batch.
	Err error
	// BatchLimit is the size of the largest batch in which the message may be sent
	// again. A sender that ignores it may repeat a failed batch for ever.
	BatchLimit int
}

// Failure returns the results of a batch of this size that was acked with err.
// named holds the errors that err gives to single messages. Package acks says why
// those prove nothing.
func Failure(size int, err error, named map[int]error) []Result {
	if size == 1 {
		return []Result{{Verdict: Rejected, Err: err, BatchLimit: 1}}
	}
	results := slices.Repeat([]Result{{Verdict: Unknown, Err: err, BatchLimit: (size + 1) / 2}}, size)
	for i, own := range named {
		results[i].Err = own
		// An error that names them all is more likely an outage than that many bad messages.
		if len(named) < size {
			results[i].BatchLimit = 1
		}
	}
	return results
}
