package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"golang.org/x/sync/errgroup"

	"github.com/mongocdc/mongocdc/internal/acks"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/lint"
	"github.com/mongocdc/mongocdc/internal/store"
)

const (
	defaultMaxInFlight = 4
	// tablesAtOnce keeps a batch of many collections from costing a commit's wait for each.
	tablesAtOnce = 8
)

// Register registers the output.
func (k Kind) Register() {
	// The input keeps the changes of one document out of batches that fly together.
	store.RegisterOutput(k.Name, lint.With(k.Name, k.Spec(), k.New), defaultMaxInFlight,
		func(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, error) {
			naming, namingErr := k.Naming(conf)
			destination, err := k.New(conf)
			return &output{Destination: destination, naming: naming, sources: WatchSources(res)}, errors.Join(namingErr, err)
		})
}

type output struct {
	Destination
	naming   Naming
	sources  func() []*Source
	inserter inserter

	mu sync.Mutex
	// latest is the latest time of any message since the last that repairs a gap.
	latest Time
}

// entry is a change and its place in the batch.
type entry struct {
	Change
	index int
}

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	errs := make([]error, len(batch))
	var writers errgroup.Group
	writers.SetLimit(tablesAtOnce)
	for table, entries := range o.read(batch, errs) {
		writers.Go(func() error {
			o.write(ctx, table, entries, errs)
			return nil
		})
	}
	_ = writers.Wait() // their errors are in errs
	for i, err := range errs {
		if err != nil {
			errs[i] = fmt.Errorf("cannot write document %.200s of collection %q: %w", meta(batch[i], "document_key"), meta(batch[i], "collection"), err)
		}
	}
	return acks.Error(batch, errs)
}

// read groups the changes by table, and notes in errs the messages that are none.
func (o *output) read(batch service.MessageBatch, errs []error) map[Table][]entry {
	tables, known := map[Table][]entry{}, map[cdc.Namespace]Table{}
	// A document may look like an event or a list of edits, so the inputs' document_mode decides where it is known.
	sources := o.sources()
	knownWhole := len(sources) > 0 && !slices.ContainsFunc(sources, func(s *Source) bool { return !isWhole(s.Mode) })
	for i, msg := range batch {
		c, err := readChange(msg, knownWhole)
		if errors.Is(err, errNoRow) {
			continue
		}
		ns := cdc.Namespace{Database: meta(msg, "database"), Collection: meta(msg, "collection")}
		table, isKnown := known[ns]
		if err == nil && !isKnown {
			table, err = o.naming.ofMessage(msg)
		}
		if err != nil {
			errs[i] = err
			continue
		}
		if o.naming.ByCollection && !isKnown {
			known[ns] = table
		}
		c.Over = o.over(c.Time, cdc.Reason(meta(msg, "snapshot_reason")))
		tables[table] = append(tables[table], entry{c, i})
	}
	return tables
}

// over returns Change.Over. A copy is how rows are repaired, and a row's time may
// be from a history that a restore has undone, so a copy replaces a row of any
// time. Only one that later messages have overtaken must yield to them. After a
// gap even those may be from the other history.
func (o *output) over(at Time, reason cdc.Reason) Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	if at < o.latest && reason != cdc.Gap {
		return 0
	}
	o.latest = at
	if reason == "" {
		return 0
	}
	return AnyTime
}

// write sends the last change of each key. If that fails, the one before it
// takes its place, so that no message counts as delivered that was not.
func (o *output) write(ctx context.Context, table Table, entries []entry, errs []error) {
	for len(entries) > 0 {
		changes, indexes := lastOfEachKey(entries)
		failed := map[string]error{}
		for i, err := range o.inserter.write(ctx, o.Destination, table, changes) {
			if err != nil {
				errs[indexes[i]], failed[changes[i].Key] = err, err
			}
		}
		var rest []entry
		for _, e := range entries {
			if err := failed[e.Key]; err != nil && errs[e.index] == nil {
				if errors.As(err, new(RowError)) {
					rest = append(rest, e)
				} else {
					errs[e.index] = err
				}
			}
		}
		entries = rest
	}
}

// RowError is a refusal of one change for what it holds. Another of its key may succeed.
type RowError struct{ Err error }

func (e RowError) Error() string { return e.Err.Error() }
func (e RowError) Unwrap() error { return e.Err }

func lastOfEachKey(entries []entry) (changes []Change, indexes []int) {
	places := make(map[string]int, len(entries))
	changes, indexes = make([]Change, 0, len(entries)), make([]int, 0, len(entries))
	for _, e := range entries {
		at, seen := places[e.Key]
		if !seen {
			places[e.Key] = len(changes)
			changes, indexes = append(changes, e.Change), append(indexes, e.index)
		} else if e.replaces(changes[at].Time) {
			e.Over = max(e.Over, changes[at].Over)
			changes[at], indexes[at] = e.Change, e.index
		}
	}
	return changes, indexes
}
