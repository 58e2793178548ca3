package sim_test

import (
	"math/rand/v2"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/render"
)

// exclude_fields has privateField for privateName.
const privateName, privateField = "a", "secret"

var (
	capturedNames = []string{"a", "b", "c"}
	allNames      = []string{"a", "b", "c", "x"}
)

// setup is what stays the same throughout a run.
type setup struct {
	// The deployment.
	// expandedEvents says that it reports a creation and a new shard key, as from 6.0 on.
	sharded, expandedEvents bool
	ids, pageSize           int
	// latency is the longest usual one, in milliseconds, and rarity divides the faults.
	latency, rarity int
	// operates allows evictions, restores, edits of the filter and requests.
	operates bool
	mix      mix

	// The pipeline.
	ordering                        engine.Ordering
	snapshotOrder                   engine.SnapshotOrder
	interval                        time.Duration
	limit, bufferBytes, parallelism int
	maxCursors                      int
	patterns, controlEvents         bool
	knownKeys, changedAt            bool
	backfills, backfillFails        bool
	databasePatterns, excludes      bool
	onDrop                          engine.DropAction
	stopWhen                        engine.StopWhen
	keyBytes, leastStale            int64
	sealAt                          int
	// filtered is switched now and then if editsFilter is set.
	filtered, editsFilter bool
	batchesInFlight       int
	sink                  sinkKind
}

// mix makes runs unlike each other. A fault that needs four renames in a row is rare
// at any one rate, and a frequent gap would repair what another fault has broken.
type mix struct {
	// The percentages of the workload's acts. The rest are writes.
	gaps, renames, shutdowns, rekeys, operations int
	// names are those that are written to and renamed.
	names []string
	// slow is a step that is often slow, so that all others run ahead of it.
	slow step
}

func randomMix(r *rand.Rand) mix {
	around := func(usual int) int { return oneOf(r, 0, usual, usual, 5*usual) }
	return mix{
		gaps: around(2), renames: around(5), shutdowns: around(2), rekeys: around(1), operations: around(2),
		names: oneOf(r, allNames, allNames, []string{"a", "b", "x"}, []string{"a", "x"}),
		slow:  oneOf(r, "", "", "", polling, polling, describing, scanning, listing, checking, writing, acking, saving, remembering),
	}
}

type sinkKind uint8

const (
	appliesAll sinkKind = iota
	// skipsRepeats ignores an event_id that it has seen, which needs strict ordering.
	skipsRepeats
	// followsControlEvents clears a dropped collection, and sweeps after a copy.
	followsControlEvents
)

func defaultSetup() setup {
	return setup{
		ids: 8, pageSize: 2, latency: 1, rarity: 1,
		ordering: engine.OrderByDocument, snapshotOrder: engine.BeforeStream, interval: time.Second,
		limit: 1000, bufferBytes: 64 << 20, parallelism: 1, maxCursors: 32, batchesInFlight: 8,
		expandedEvents: true, excludes: true, onDrop: engine.KeepRows, stopWhen: engine.Never, keyBytes: 1 << 30, leastStale: 1000, sealAt: 1,
	}
}

func oneOf[T any](r *rand.Rand, options ...T) T { return options[r.IntN(len(options))] }

func randomSetup(r *rand.Rand) setup {
	yes := func() bool { return r.IntN(2) == 0 }
	s := setup{
		sharded: yes(), ids: oneOf(r, 3, 8, 20), pageSize: oneOf(r, 1, 3, 10),
		latency: oneOf(r, 3, 30, 300), rarity: oneOf(r, 1, 1, 3),
		snapshotOrder: oneOf(r, engine.BeforeStream, engine.Interleaved), interval: oneOf(r, 0, time.Second, 5*time.Second),
		limit: oneOf(r, 1, 4, 1000), bufferBytes: oneOf(r, 1<<10, 16<<10, 64<<20), parallelism: oneOf(r, 1, 2, 3),
		patterns: yes(), controlEvents: yes(), knownKeys: yes(), changedAt: yes(), backfills: yes(),
		expandedEvents: yes(), databasePatterns: yes(), onDrop: oneOf(r, engine.KeepRows, engine.DeleteRows), stopWhen: engine.Never,
		keyBytes: oneOf[int64](r, 1<<30, 1<<30, 1<<30, 1<<30, 1500, 0), leastStale: oneOf[int64](r, 5, 1000), sealAt: oneOf(r, 1, 40, 8<<10),
		operates: r.IntN(4) > 0, editsFilter: r.IntN(4) == 0,
		batchesInFlight: oneOf(r, 1, 3, 16), sink: oneOf(r, appliesAll, skipsRepeats, followsControlEvents),
	}
	s.maxCursors, s.excludes, s.mix = oneOf(r, 1, 2, 32, 32), yes(), randomMix(r)
	if r.IntN(8) == 0 {
		s.stopWhen = oneOf(r, engine.Copied, engine.CaughtUp)
	}
	if s.keyBytes == 0 {
		s.onDrop = engine.KeepRows
	}
	s.backfillFails = s.backfills && r.IntN(4) == 0
	return s.ordered(oneOf(r, engine.OrderByDocument, engine.OrderByDocument, engine.OrderStrictly, engine.OrderNone))
}

// ordered returns s with an ordering, or with the one that its sink needs.
func (s setup) ordered(ordering engine.Ordering) setup {
	s.ordering = ordering
	if s.sink == skipsRepeats {
		s.ordering = engine.OrderStrictly
	}
	if s.ordering == engine.OrderNone {
		s.batchesInFlight = 1
	}
	return s
}

func (s setup) options() engine.Options {
	opts := engine.Options{
		Scope: cdc.Scope{Database: database, Names: capturedNames}, Checkpoint: "the key", Interval: s.interval, PollTime: time.Second,
		Snapshot: true, SnapshotOrder: s.snapshotOrder, OnGap: engine.Repair, KnownKeys: s.knownKeys,
		KeyBytes: s.keyBytes, LeastStale: s.leastStale, OnDrop: s.onDrop, StopWhen: s.stopWhen,
		ControlEvents: s.controlEvents || s.sink == followsControlEvents,
		Limit:         s.limit, Ordering: s.ordering, ReplayNacks: true, Budget: engine.NewBudget(s.bufferBytes, s.parallelism, s.maxCursors),
	}
	if s.excludes {
		opts.Excluding = []string{privateName}
	}
	if s.patterns {
		opts.Scope.Names, opts.Scope.Patterns = nil, capturedPattern
	}
	if s.databasePatterns {
		opts.Scope.Database, opts.Scope.Databases = "", databasePattern
	}
	if s.filtered {
		opts.Filters = cdc.PerCollection[string]{"*": "not 3"}
	}
	if s.changedAt {
		opts.ChangedAt, opts.Margin = cdc.PerCollection[string]{"*": "changedAt"}, time.Second
	}
	if s.backfills {
		opts.Backfills = []engine.Backfill{{ID: "all", Namespace: namespace("a")}, {ID: "even", Namespace: namespace("b"), Filter: parse(`{"even": true}`)}}
	}
	return opts
}

var (
	capturedPattern, _ = cdc.CompilePatterns([]string{"[a-c]"})
	databasePattern, _ = cdc.CompilePatterns([]string{"d."})
	privatePaths, _    = exclude.Compile([]string{privateField})
)

func (setup) rendering() render.Options {
	return render.Options{Mode: cdc.UpdateLookup, JSON: extjson.Relaxed, Exclusions: exclude.ByCollection{privateName: privatePaths}}
}
