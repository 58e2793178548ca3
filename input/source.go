package input

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/preflight"
)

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
	stream, err := changestream.Open(t.ctx, src, c.After, changestream.History{LastChange: c.LastChange, Shards: c.Shards}, c.At, c.PageBytes)
	if err != nil {
		return err
	}
	defer stream.Close(t.ctx)
	opened := engine.Opened{Task: t.id, Position: stream.Began(), Shards: stream.Shards()}
	if opened.Collections, opened.SeenAt, err = src.ListWithTime(t.ctx); err != nil {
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
	for page := range stream.Pages(t.ctx, c.SliceBytes) {
		if page.Err != nil {
			return page.Err
		}
		if _, err := t.give(engine.StreamPage{Task: t.id, Page: page}); err != nil {
			return err
		}
	}
	return t.ctx.Err()
}
