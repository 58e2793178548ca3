package status

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/connection"
	"github.com/mongocdc/mongocdc/internal/preflight"
	"github.com/mongocdc/mongocdc/internal/source"
	"github.com/mongocdc/mongocdc/schema"
)

// inspect goes on past a problem wherever the next check does not depend on it.
// pipeline holds the caches.
func (r *inputReport) inspect(ctx context.Context, parsed *service.ParsedConfig, pipeline *service.Resources) {
	conf, err := config.Parse(parsed)
	if r.problem(err) {
		return
	}
	r.Hosts, r.Database = conf.Connection.Hosts(), conf.Scope.Database
	r.Warnings = conf.Connection.Warnings()
	// One short poll shows whether a stream can be read.
	conf.ReadBatchSize, conf.ReadMaxWait = 1, 100*time.Millisecond

	store := checkpoint.NewStore(pipeline, conf)
	state := r.readCheckpoint(ctx, conf, store, pipeline)
	conf.Scope.Own.Add(connection.OwnIn(pipeline, r.Database).Writers()...)

	client, err := conf.Connection.Open(ctx)
	if r.problem(err) {
		return
	}
	defer source.Release(ctx, client.Disconnect)
	src, err := source.New(ctx, client, conf)
	if r.problem(err) {
		return
	}
	r.Server = &serverReport{Version: src.Version.String(), Topology: "replica set"}
	if src.Mongos {
		r.Server.Topology = "sharded cluster"
	}
	r.checkCollections(ctx, src, state)
	r.checkStream(ctx, src, state, store)
	r.readOplog(ctx, src, state.Position)
}

// readCheckpoint returns an empty state if none is stored or it cannot be read.
func (r *inputReport) readCheckpoint(ctx context.Context, conf *config.Config, store *checkpoint.Store, pipeline *service.Resources) *checkpoint.State {
	if !pipeline.HasCache(conf.Checkpoint.Cache) {
		r.problem(fmt.Errorf("no cache is labelled %q: add it under cache_resources, or pass its file with -r", conf.Checkpoint.Cache))
		return &checkpoint.State{}
	}
	stored, err := store.Load(ctx)
	if r.problem(err) {
		return &checkpoint.State{}
	}
	c := &checkpointReport{Cache: conf.Checkpoint.Cache, Key: conf.Checkpoint.Key, Stored: stored != nil}
	if r.Checkpoint = c; !c.Stored {
		return &checkpoint.State{}
	}
	if _, err := schema.Decode(stored.Schemas); err != nil {
		r.problem(fmt.Errorf("the schemas at %s are corrupt: %w; restore the checkpoint, or remove its member \"schemas\"", store, err))
	}
	c.Position, c.Time, c.Written, c.LastEvent = stored.Position, stored.Position.Time(), stored.Written, stored.LastEvent
	c.AgeSeconds, c.FinishedBackfills, c.KeysToCheck = new(seconds(c.Time, time.Now())), stored.Backfills, stored.CheckKeys
	for _, cp := range stored.Copies {
		c.Copies = append(c.Copies, copyReport{cp.CopyID, cp.Reason, cp.Planned(), cp.Done, max(cp.Done, cp.Estimated)})
	}
	return &stored.State
}

func (r *inputReport) checkCollections(ctx context.Context, src *source.Source, state *checkpoint.State) {
	collections, err := src.List(ctx)
	if r.problem(err) {
		return
	}
	for _, c := range collections {
		r.Collections = append(r.Collections, collectionReport{c.Name, c.Images, c.ShardKey})
	}
	warnings, err := preflight.Review(ctx, src, collections, state)
	r.Warnings = append(r.Warnings, warnings...)
	r.problem(src.Conf.Conceal(err))
}

func (r *inputReport) checkStream(ctx context.Context, src *source.Source, state *checkpoint.State, store *checkpoint.Store) {
	var (
		stream *changestream.Stream
		err    error
	)
	if state.Position == "" {
		stream, _, err = preflight.OpenFresh(ctx, src)
	} else {
		stream, err = changestream.Open(ctx, src, state.Position)
	}
	if err == nil {
		stream.Close(ctx)
	}
	lost := state.Position != "" && errors.As(err, new(*changestream.LostError))
	if r.StreamReadable = err == nil || lost; r.StreamReadable && state.Position != "" {
		r.Checkpoint.Resumable = new(!lost)
	}
	if lost {
		err = explainGap(src.Conf, state, store, err)
	}
	r.problem(src.Conf.Conceal(err))
}

func explainGap(conf *config.Config, state *checkpoint.State, store *checkpoint.Store, lost error) error {
	if err := preflight.RefuseGap(conf, state, store, lost); err != nil {
		return err
	}
	next := "skips the changes since then, as on_unresumable_position: reset asks; set stream_snapshot: true or gap_repair first to repair the gap instead"
	if conf.Gap.Repair {
		next = "repairs the gap with a copy; enlarge the oplog (replSetResizeOplog) to avoid another"
	}
	return fmt.Errorf("%w. The pipeline's next connection %s", lost, next)
}

// readOplog reports nothing through mongos, or for a user who may not read the oplog.
func (r *inputReport) readOplog(ctx context.Context, src *source.Source, position checkpoint.Position) {
	oldest, err := src.OplogStart(ctx)
	if err != nil {
		return
	}
	start := time.Unix(int64(oldest.T), 0).UTC()
	r.Oplog = &oplogReport{Start: start, WindowSeconds: seconds(start, time.Now())}
	if position != "" {
		r.Oplog.HeadroomSeconds = new(seconds(start, position.Time()))
	}
}
