package input

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/knownkeys"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/preflight"
	"github.com/mongocdc/mongocdc/snapshot"
)

// task is a goroutine that reads from MongoDB for the engine, until it is ended.
type task struct {
	id   engine.Task
	ctx  context.Context
	end  context.CancelFunc
	post func(engine.Event)
	next chan engine.Next
}

func (l *loop) begin(id engine.Task, work func(*task) error) {
	t := &task{id: id, post: l.post, next: make(chan engine.Next, 1)}
	t.ctx, t.end = context.WithCancel(l.ctx)
	l.tasks[id] = t
	l.workers.Go(func() {
		if err := work(t); err != nil && t.ctx.Err() == nil {
			l.post(engine.Failed{Task: id, Err: l.conf.Source.Exclusions.Conceal(err)})
		}
	})
}

// give posts an event, and waits until the engine asks for the next.
func (t *task) give(event engine.Event) (engine.Next, error) {
	t.post(event)
	select {
	case next := <-t.next:
		return next, nil
	case <-t.ctx.Done():
		return engine.Next{}, t.ctx.Err()
	}
}

// source runs the tasks. Its client outlives a connection.
type source struct {
	conf *config.Config
	log  *service.Logger

	mu     sync.Mutex
	client *mongo.Client
	// current belongs to the latest Open that has succeeded.
	current atomic.Pointer[mongodb.Source]
}

func (s *source) connect(ctx context.Context) (src *mongodb.Source, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client == nil {
		if s.client, err = s.conf.Source.Connection.Open(ctx); err != nil {
			return nil, err
		}
	}
	return mongodb.New(ctx, s.client, s.conf.Source)
}

func (s *source) close(ctx context.Context) {
	if s.client != nil {
		mongodb.Release(ctx, s.client.Disconnect)
	}
}

func (s *source) open(t *task, c engine.Open) error {
	src, err := s.connect(t.ctx)
	if err != nil {
		return err
	}
	stream, err := changestream.Open(t.ctx, src, c.After, c.At, c.PageBytes)
	if err != nil {
		return err
	}
	defer stream.Close(t.ctx)
	opened := engine.Opened{Task: t.id, Position: stream.Began()}
	if opened.Collections, err = src.List(t.ctx); err != nil {
		return err
	}
	if c.Review {
		if opened.Warnings, err = preflight.Review(t.ctx, &s.conf.Engine, src, opened.Collections, c.Backfills); err != nil {
			return err
		}
	}
	s.current.Store(src)
	if _, err := t.give(opened); err != nil {
		return err
	}
	for page := range stream.Pages(t.ctx) {
		if page.Err != nil {
			return page.Err
		}
		if _, err := t.give(engine.StreamPage{Task: t.id, Page: page}); err != nil {
			return err
		}
	}
	return t.ctx.Err()
}

func (s *source) describe(t *task, c engine.Describe) (err error) {
	src, d := s.current.Load(), engine.Described{Task: t.id}
	if d.Collection, err = src.Refresh(t.ctx, c.Namespace); err != nil {
		return err
	}
	var stats mongodb.Stats
	if d.Collection.Exists() {
		stats, err = src.Stats(t.ctx, c.Namespace)
	}
	if err == nil && d.Collection.Exists() && d.Collection.UUID != c.Planned {
		d.Ranges, err = snapshot.Cut(t.ctx, src, c.Namespace, stats, c.Ranges, s.conf.AutoBucket)
	}
	if err == nil {
		d.Count, d.AverageBytes = stats.Count, int(stats.Average)
		t.post(d)
	}
	return err
}

func (s *source) scan(t *task, c engine.Scan) error {
	scan := snapshot.Scan{
		Source: s.current.Load(), Collection: c.Collection, Range: c.Range, Filter: snapshot.Matching(c.Filter),
		After: c.After, PageBytes: c.PageBytes, AverageBytes: c.AverageBytes,
	}
	if c.ChangedAt != "" {
		scan.Filter = snapshot.ChangedSince(c.ChangedAt, c.Since)
	}
	return scan.Run(t.ctx, func(page snapshot.Page) error {
		_, err := t.give(engine.ScanPage{Task: t.id, Documents: page.Documents, Rest: page.Rest, Skipped: page.Skipped})
		return err
	})
}

func (s *source) listKeys(t *task) error {
	src := s.current.Load()
	listing, err := knownkeys.Read(t.ctx, src, s.conf.KnownKeys, s.log)
	if err != nil {
		return err
	}
	defer listing.Close()
	next, err := t.give(engine.KeysListed{Task: t.id, Total: listing.Total, SeenAt: listing.SeenAt, Absent: listing.Absent})
	for err == nil {
		var missing []cdc.Missing
		if missing, err = listing.Check(t.ctx, next.After); err == nil {
			next, err = t.give(engine.KeysChecked{Task: t.id, Missing: missing, Done: listing.Checked, SeenAt: listing.SeenAt})
		}
	}
	return err
}
