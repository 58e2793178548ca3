package replica

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

const (
	// leastInserts is the fewest changes for which an insert is worth the risk of a refusal.
	leastInserts = 100
	// insertPause follows a refusal, since a replay would meet one in every batch.
	insertPause = time.Minute
)

// inserter spares new rows the cost of an upsert, which has to look for each
// first. That they are new is a guess, and a refusal falls back on Write.
type inserter struct {
	// notBefore holds a time.Time for each Table that has taken a Write. That shows
	// that it exists, with the unique key by which a wrong guess is refused.
	notBefore sync.Map
}

// write is Destination.Write.
func (in *inserter) write(ctx context.Context, to Destination, table Table, changes []Change) []error {
	notBefore, proven := in.notBefore.Load(table)
	allNew := len(changes) >= leastInserts && !slices.ContainsFunc(changes, func(c Change) bool { return !c.New })
	if proven && allNew && !time.Now().Before(notBefore.(time.Time)) {
		if err := to.Insert(ctx, table, changes); !errors.Is(err, ErrNotInserted) {
			return slices.Repeat([]error{err}, len(changes))
		}
		in.notBefore.Store(table, time.Now().Add(insertPause))
	}
	errs := to.Write(ctx, table, changes)
	if !proven && allNew && slices.Contains(errs, nil) {
		in.notBefore.LoadOrStore(table, time.Time{})
	}
	return errs
}
