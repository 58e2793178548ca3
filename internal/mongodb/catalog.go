package mongodb

import (
	"context"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// List describes, in name order, the captured collections that exist, and
// refuses any that cannot be captured as configured.
func (s *Source) List(ctx context.Context) ([]*cdc.Collection, error) {
	all, _, err := s.ListWithTime(ctx)
	return all, err
}

// ListWithTime is List, and gives the SeenAt also of a list that is empty.
func (s *Source) ListWithTime(ctx context.Context) (all []*cdc.Collection, seenAt cdc.Time, err error) {
	forgets := s.forgets.Load()
	if all, err = s.readDatabases(ctx); err == nil {
		seenAt, err = s.stamp(ctx, all, forgets)
	}
	if err != nil {
		return nil, seenAt, err
	}
	for _, c := range all {
		if s.FullDocument == cdc.Required && !c.Images {
			return nil, seenAt, fmt.Errorf("%s needs images, which are not enabled on collection %q: run %s", s.ImageSetting(), s.Name(c.Namespace), EnableImages(c.Collection))
		}
	}
	slices.SortFunc(all, func(a, b *cdc.Collection) int { return a.Compare(b.Namespace) })
	return all, seenAt, nil
}

// EnableImages returns the shell command that enables images on a collection.
func EnableImages(collection string) string {
	return fmt.Sprintf("db.runCommand({collMod: %q, changeStreamPreAndPostImages: {enabled: true}})", collection)
}

// Collection returns the latest description of a captured collection, and asks
// the server only if there is none.
func (s *Source) Collection(ctx context.Context, ns cdc.Namespace) (*cdc.Collection, error) {
	if c := s.Described(ns); c != nil {
		return c, nil
	}
	forgets := s.forgets.Load()
	c, err := s.Refresh(ctx, ns)
	if err == nil && !c.Exists() {
		// The caller holds one of its changes, so a drop or a rename is still
		// to come in the stream, and will call Forget.
		s.remember(c, forgets)
	}
	return c, err
}

// Described returns the latest description of a collection, or nil.
func (s *Source) Described(ns cdc.Namespace) *cdc.Collection {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.collections[ns]
}

// Refresh describes a captured collection as it is now.
func (s *Source) Refresh(ctx context.Context, ns cdc.Namespace) (*cdc.Collection, error) {
	forgets := s.forgets.Load()
	found, err := s.readCatalog(ctx, ns)
	if err != nil {
		return nil, err
	}
	seenAt, err := s.stamp(ctx, found, forgets)
	if err != nil {
		return nil, err
	}
	if len(found) == 0 {
		return &cdc.Collection{Namespace: ns, SeenAt: seenAt}, nil
	}
	return found[0], nil
}

// Forget drops the description of a collection that has changed.
func (s *Source) Forget(ns cdc.Namespace) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.collections, ns)
	s.forgets.Add(1)
}

// remember is given the count of Forgets from before c was read. A job's read can
// be overtaken by the stream's Forget, and would bring the old description back.
func (s *Source) remember(c *cdc.Collection, forgets uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forgets.Load() == forgets {
		s.collections[c.Namespace] = c
	}
}

// stamp completes and remembers descriptions that have just been read, and returns their SeenAt.
func (s *Source) stamp(ctx context.Context, read []*cdc.Collection, forgets uint64) (cdc.Time, error) {
	now, err := s.Now(ctx)
	if err != nil {
		return now, err
	}
	for _, c := range read {
		c.SeenAt = now
		s.remember(c, forgets)
	}
	return now, nil
}

// readCatalog reads one captured collection, or all of a database if only names none.
func (s *Source) readCatalog(ctx context.Context, only cdc.Namespace) (found []*cdc.Collection, err error) {
	var filter bson.M
	if only.Collection != "" {
		filter = bson.M{"name": only.Collection}
	}
	entries, err := connection.ListCollections(ctx, s.DatabaseOf(only), filter)
	if err != nil {
		return nil, s.Explain(fmt.Errorf("cannot list the collections of database %q: %w", only.Database, err))
	}
	shardKeys, hidden, err := s.shardKeys(ctx, only)
	if err != nil {
		return nil, fmt.Errorf("cannot read the shard keys of database %q: %w", only.Database, err)
	}

	for _, entry := range entries {
		ns := cdc.Namespace{Database: only.Database, Collection: entry.Name}
		if err := s.checkType(ns, entry); err != nil {
			return nil, err
		}
		if entry.Type != "collection" || !s.Captures(ns) {
			continue
		}
		c := &cdc.Collection{
			Namespace: ns,
			UUID:      cdc.UUID(AppendUUID(nil, entry.Info.UUID.Data)),
			Validator: entry.Options.Validator,
			Images:    entry.Options.Images.Enabled,
			ShardKey:  shardKeys[entry.Name],
		}
		if hidden {
			stats, err := s.Stats(ctx, ns)
			if err != nil {
				return nil, err
			}
			c.KeyHidden = stats.Sharded
		}
		if err := s.CheckExcluded(ns, c.ShardKey); err != nil {
			return nil, err
		}
		found = append(found, c)
	}
	return found, nil
}

// CheckExcluded refuses an excluded path that overlaps a field of a shard key.
func (s *Source) CheckExcluded(ns cdc.Namespace, keyFields []string) error {
	for _, field := range keyFields {
		if path, overlaps := s.Exclusions.Of(ns.Collection).Overlap(field); overlaps {
			return fmt.Errorf("field exclude_fields: path %q overlaps %q in the shard key of collection %q, which identifies its documents; remove the path", path, field, s.Name(ns))
		}
	}
	return nil
}

func (s *Source) checkType(ns cdc.Namespace, entry connection.Listed) error {
	if entry.Type == "collection" || !s.Scope.Lists(ns) {
		return nil
	}
	if entry.Type == "view" {
		return fmt.Errorf("%q is a view, which has no change stream: in collections, name the collection that it is built on", s.Name(ns))
	}
	return fmt.Errorf("%q is a time-series collection, which has no change stream: remove it from collections", s.Name(ns))
}
