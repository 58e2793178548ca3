package source

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/connection"
)

// List describes, in name order, the captured collections that exist, and
// refuses any that cannot be captured as configured.
func (s *Source) List(ctx context.Context) ([]*Collection, error) {
	all, err := s.describe(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		if s.Conf.FullDocument == config.Required && !c.Images {
			return nil, fmt.Errorf("%s needs images, which are not enabled on collection %q: run %s", ImageSetting(s.Conf), c.Name, EnableImages(c.Name))
		}
	}
	slices.SortFunc(all, func(a, b *Collection) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}

// CapturesAll reports whether the last List found nothing that is not captured.
func (s *Source) CapturesAll() bool { return s.capturesAll.Load() }

// EnableImages returns the shell command that enables images on a collection.
func EnableImages(collection string) string {
	return fmt.Sprintf("db.runCommand({collMod: %q, changeStreamPreAndPostImages: {enabled: true}})", collection)
}

// Collection returns the latest description of a captured collection, and asks
// the server only if there is none.
func (s *Source) Collection(ctx context.Context, name string) (*Collection, error) {
	s.mu.Lock()
	c := s.collections[name]
	s.mu.Unlock()
	if c != nil {
		return c, nil
	}
	c, err := s.Refresh(ctx, name)
	if err == nil && !c.Exists() {
		// The caller holds one of its changes, so a drop or a rename is still
		// to come in the stream, and will call Forget.
		s.remember(c)
	}
	return c, err
}

// Refresh describes a captured collection as it is now.
func (s *Source) Refresh(ctx context.Context, name string) (*Collection, error) {
	found, err := s.describe(ctx, name)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return &Collection{Name: name, Excluded: s.Conf.Excluded(name)}, nil
	}
	return found[0], nil
}

// Forget drops the description of a collection that has changed.
func (s *Source) Forget(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.collections, name)
}

func (s *Source) remember(c *Collection) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collections[c.Name] = c
}

// describe reads one captured collection, or all of them if only is empty.
func (s *Source) describe(ctx context.Context, only string) ([]*Collection, error) {
	var filter bson.M
	if only != "" {
		filter = bson.M{"name": only}
	}
	entries, err := connection.ListCollections(ctx, s.Database, filter)
	if err != nil {
		return nil, s.Explain(fmt.Errorf("cannot list the collections of database %q: %w", s.Database.Name(), err))
	}
	shardKeys, hidden, err := s.shardKeys(ctx, only)
	if err != nil {
		return nil, fmt.Errorf("cannot read the shard keys of database %q: %w", s.Database.Name(), err)
	}
	now, err := s.Now(ctx)
	if err != nil {
		return nil, err
	}

	if only == "" {
		s.capturesAll.Store(!slices.ContainsFunc(entries, func(e connection.Listed) bool { return !s.Conf.Scope.Captures(e.Name) }))
	}
	var found []*Collection
	for _, entry := range entries {
		if err := s.checkType(entry); err != nil {
			return nil, err
		}
		if entry.Type != "collection" || !s.Conf.Scope.Captures(entry.Name) {
			continue
		}
		c := &Collection{
			Name:      entry.Name,
			UUID:      string(AppendUUID(nil, entry.Info.UUID.Data)),
			SeenAt:    now,
			Validator: entry.Options.Validator,
			Excluded:  s.Conf.Excluded(entry.Name),
			Images:    entry.Options.Images.Enabled,
			ShardKey:  shardKeys[entry.Name],
		}
		if hidden {
			stats, err := s.Stats(ctx, c.Name)
			if err != nil {
				return nil, err
			}
			c.KeyHidden = stats.Sharded
		}
		if err := c.CheckExcluded(c.ShardKey); err != nil {
			return nil, err
		}
		s.remember(c)
		found = append(found, c)
	}
	return found, nil
}

func (s *Source) checkType(entry connection.Listed) error {
	if entry.Type == "collection" || !s.Conf.Scope.Lists(entry.Name) {
		return nil
	}
	if entry.Type == "view" {
		return fmt.Errorf("%q is a view, which has no change stream: in collections, name the collection that it is built on", entry.Name)
	}
	return fmt.Errorf("%q is a time-series collection, which has no change stream: remove it from collections", entry.Name)
}
