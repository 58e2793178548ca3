package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/cache"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
	"github.com/mongocdc/mongocdc/internal/preflight"
)

// inspect goes on past a problem wherever the next check does not depend on it.
// pipeline holds the caches.
func (r *inputReport) inspect(ctx context.Context, parsed *service.ParsedConfig, pipeline *service.Resources) {
	conf, err := config.Parse(parsed)
	if r.problem(err) {
		return
	}
	r.Hosts, r.Database = conf.Source.Connection.Hosts(), conf.Source.Scope.Database
	r.DatabasePatterns, r.TakesRequests = conf.Source.Scope.Databases.Texts, conf.Requests != nil
	r.Warnings = conf.Source.Connection.Warnings()
	if conf.Engine.StopWhen != engine.Never {
		r.StopWhen = string(conf.Engine.StopWhen)
	}
	conf.Source = shortPolls(conf.Source)

	state := r.readCheckpoint(ctx, conf, pipeline)
	conf.Source.Own.Include(connection.OwnOf(pipeline))

	client, err := conf.Source.Connection.Open(ctx)
	if r.problem(err) {
		return
	}
	defer mongodb.Release(ctx, client.Disconnect)
	src, err := mongodb.New(ctx, client, conf.Source)
	if r.problem(err) {
		return
	}
	r.Server = &serverReport{Version: src.Version.String(), Topology: "replica set"}
	if src.Mongos {
		r.Server.Topology = "sharded cluster"
	}
	r.checkCollections(ctx, conf, src, state)
	r.checkStream(ctx, &conf.Engine, src, state)
	r.readOplog(ctx, src, state.Position)
}

// shortPolls returns options for a stream that is opened only to see whether it can be read.
func shortPolls(opts mongodb.Options) mongodb.Options {
	opts.BatchSize, opts.BatchGrows, opts.MaxWait = 1, false, 100*time.Millisecond
	return opts
}

// readCheckpoint returns an empty state if none is stored or it cannot be read.
func (r *inputReport) readCheckpoint(ctx context.Context, conf *config.Config, pipeline *service.Resources) *checkpoint.State {
	if r.problem(CheckHasCache(pipeline, conf.Checkpoint.Cache)) {
		return checkpoint.NewState()
	}
	entries := cache.New(pipeline, conf.Checkpoint.Cache, conf.Checkpoint.WriteTimeout)
	store := checkpoint.NewStore(entries, conf.Checkpoint.Key)
	stored, _, warnings, err := preflight.Load(ctx, &conf.Engine, conf.Source.Exclusions, store)
	r.Warnings = append(r.Warnings, warnings...)
	if r.problem(err) {
		return checkpoint.NewState()
	}
	c := &checkpointReport{Cache: conf.Checkpoint.Cache, Key: conf.Checkpoint.Key, Stored: stored != nil}
	r.problem(c.readLease(ctx, entries))
	r.Checkpoint = c
	if !c.Stored {
		return checkpoint.NewState()
	}
	if stored.MissingParts > 0 {
		r.problem(fmt.Errorf("the cache has lost %d parts of the checkpoint at %s, so their collections will count as newly added: use a cache that neither expires nor evicts entries", stored.MissingParts, store))
	}
	c.Position, c.Time, c.Written = stored.Position, stored.Position.Time(), stored.Written
	if stored.LastEvent.ID != "" {
		c.LastEvent = stored.LastEvent
	}
	c.AgeSeconds, c.FinishedBackfills = new(seconds(c.Time, time.Now())), stored.Backfills
	c.Requests = stored.Requests
	for _, job := range stored.AllJobs() {
		if job.Kind != checkpoint.Copy {
			c.KeysToCheck = c.KeysToCheck || job.Kind == checkpoint.CheckKeys
			continue
		}
		c.Copies = append(c.Copies, copyReport{r.databaseOf(job.Namespace), job.Namespace.Collection, job.Backfill, job.Reason, job.Planned(), job.Done, max(job.Done, job.Estimated), job.Request})
	}
	r.describeKeys(&stored.State)
	for _, doubt := range engine.Doubts(&stored.State) {
		r.Problems = append(r.Problems, doubt.Text)
	}
	return &stored.State
}

func (r *inputReport) describeKeys(state *checkpoint.State) {
	c := r.Checkpoint
	if keys := state.Keys; keys.Status != checkpoint.NoKeys {
		c.Keys = &keysReport{Status: keys.Status, Count: keys.Count(), Bytes: keys.Bytes()}
	}
	job, started := state.Job(checkpoint.JobID{Kind: checkpoint.SweepKeys})
	sweep := &sweepReport{Started: started, Done: job.Done, Estimated: max(job.Done, job.Estimated)}
	for _, ns := range state.Namespaces() {
		if state.Collections[ns].Sweep.Due() {
			sweep.Collections, c.Sweep = append(sweep.Collections, qualified(r.databaseOf(ns), ns.Collection)), sweep
		}
	}
}

// CheckHasCache refuses a label that no cache of the pipeline has.
func CheckHasCache(pipeline *service.Resources, label string) error {
	if !pipeline.HasCache(label) {
		return fmt.Errorf("no cache is labelled %q: add it under cache_resources, or pass its file with -r", label)
	}
	return nil
}

func (c *checkpointReport) readLease(ctx context.Context, entries *cache.Cache) error {
	lease := checkpoint.NewCacheLease(entries, c.Key)
	record, err := lease.Read(ctx)
	if record.State == checkpoint.LeaseTorn {
		// The file cache shows each renewal so, for a moment.
		time.Sleep(50 * time.Millisecond)
		record, err = lease.Read(ctx)
	}
	if record.State == checkpoint.LeaseHeld {
		c.Lease = &leaseReport{Holder: record.Holder, LengthSeconds: record.Length.Seconds(), Renewed: time.Unix(record.Renewed, 0).UTC()}
	}
	from, replayErr := checkpoint.NewReplay(entries, c.Key).Pending(ctx)
	if from != cdc.NoPosition {
		c.ReplayFrom = from.Time()
	}
	if err := cmp.Or(err, replayErr); err != nil {
		return fmt.Errorf("cannot read the lease on key %q of %s: %w", c.Key, entries, err)
	}
	return nil
}

func (r *inputReport) checkCollections(ctx context.Context, conf *config.Config, src *mongodb.Source, state *checkpoint.State) {
	collections, err := src.List(ctx)
	if r.problem(err) {
		return
	}
	for _, c := range collections {
		shown := collectionReport{
			Database: r.databaseOf(c.Namespace), Name: c.Collection, Images: c.Images, ShardKey: c.ShardKey,
			Filtered: src.Filters.Of(c.Collection) != nil, Maps: conf.Render.Maps.Of(c.Collection).Texts(),
		}
		shown.Excluded, shown.Included = src.Exclusions.Of(state.Aliases.Names(c.Namespace, c.UUID)...).Keeping(c.ShardKey).Texts()
		shown.IgnoredUpdates, _ = src.IgnoredUpdates.Of(c.Collection).Texts()
		r.Collections = append(r.Collections, shown)
	}
	warnings, err := preflight.Review(ctx, &conf.Engine, src, collections, conf.Engine.UnfinishedBackfills(state))
	r.Warnings = append(r.Warnings, warnings...)
	r.problem(src.Conceal(err))
}

func (r *inputReport) checkStream(ctx context.Context, opts *engine.Options, src *mongodb.Source, state *checkpoint.State) {
	var at time.Time
	if state.Position == cdc.NoPosition {
		at = opts.StartAt
	}
	stream, err := changestream.Open(ctx, src, state.Position, historyOf(state), at, opts.Budget.StreamPage)
	if err == nil {
		stream.Close(ctx)
	}
	lost := state.Position != cdc.NoPosition && errors.As(err, new(*cdc.LostError))
	r.StreamReadable = err == nil || lost
	if r.StreamReadable && state.Position != cdc.NoPosition {
		r.Checkpoint.Resumable = new(!lost)
	}
	if lost {
		err = explainGap(opts, state, err)
	}
	r.problem(src.Conceal(err))
}

func historyOf(state *checkpoint.State) changestream.History {
	return changestream.History{LastChange: state.LastEvent.Time, Shards: state.Shards}
}

func explainGap(opts *engine.Options, state *checkpoint.State, lost error) error {
	if err := opts.RefuseGap(state, lost, time.Now()); err != nil {
		return err
	}
	next := "skips the changes since then, as on_unresumable_position: reset asks; set stream_snapshot: true or gap_repair first to repair the gap instead"
	if opts.OnGap == engine.Repair {
		next = "repairs the gap with a copy"
		if gap := new(cdc.LostError); errors.As(lost, &gap) && gap.OtherHistory == "" {
			next += "; enlarge the oplog (replSetResizeOplog) to avoid another"
		}
	}
	return fmt.Errorf("%w. The pipeline's next connection %s", lost, next)
}

// readOplog reports nothing through mongos, or for a user who may not read the oplog.
func (r *inputReport) readOplog(ctx context.Context, src *mongodb.Source, position cdc.Position) {
	oldest, err := src.OplogStart(ctx)
	if err != nil {
		return
	}
	start := cdc.WallTime(oldest)
	r.Oplog = &oplogReport{Start: start, WindowSeconds: seconds(start, time.Now())}
	if position != cdc.NoPosition {
		r.Oplog.HeadroomSeconds = new(seconds(start, position.Time()))
	}
}
