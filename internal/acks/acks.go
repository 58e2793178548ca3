// Package acks reads what Benthos's answer to a batch proves about each of its
// messages, and builds that answer for outputs.
//
// Only two answers are proof: nil, which delivers the whole batch, and an error
// on a batch of one, which rejects that message. A BatchError looks more exact,
// but these all give a wrong one:
//
//   - fan_out_fail_fast and its sequential twin pass on the first output's error.
//     The messages that it does not name may have reached no other output.
//   - archive gives the merged message the identity of its first part. That one
//     is named, whichever was at fault, and the others look delivered.
//   - switch, split and reject_errored name every message that shared a failed write.
//   - A batching policy turns one message's error into that of the whole batch.
//
// So the messages of a failed batch are sent again in smaller batches, until
// each is delivered or is rejected alone. The names in a BatchError only shorten
// that search: if they are right, the other messages are repeated once, and
// otherwise at most log2(n) times.
package acks

import (
	"errors"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Batch is a batch that has been sent.
type Batch struct {
	size  int
	index *service.Indexer // nil for a batch of one
}

// Track tags the messages of a batch. Call it before Benthos gets them.
func Track(batch service.MessageBatch) Batch {
	b := Batch{size: len(batch)}
	if b.size > 1 {
		b.index = batch.Index()
	}
	return b
}

// Results reads the error that the batch was acked with, in the order of the batch.
func (b Batch) Results(err error) []cdc.Result {
	if err == nil {
		return slices.Repeat([]cdc.Result{{Verdict: cdc.Delivered, BatchLimit: b.size}}, b.size)
	}
	return cdc.Failure(b.size, err, b.named(err))
}

// named returns the errors that err gives to single messages, by their index.
func (b Batch) named(err error) map[int]error {
	named := map[int]error{}
	if batchErr, ok := errors.AsType[*service.BatchError](err); ok && b.index != nil {
		batchErr.WalkMessagesIndexedBy(b.index, func(i int, _ *service.Message, own error) bool {
			if own != nil {
				named[i] = own
			}
			return true
		})
	}
	return named
}

// Error is what an output returns for a batch, given an error or nil for each
// message. The first error is the headline.
//
// If all failed, it is not a BatchError. The batch may be one archive of many
// messages, of which a fallback would then pass on only the first.
func Error(batch service.MessageBatch, errs []error) error {
	first := slices.IndexFunc(errs, func(err error) bool { return err != nil })
	if first < 0 {
		return nil
	}
	if !slices.Contains(errs, nil) {
		return errs[first]
	}
	batchErr := service.NewBatchError(batch, errs[first])
	for i, err := range errs {
		if err != nil {
			batchErr = batchErr.Failed(i, err)
		}
	}
	return batchErr
}
