package input

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/source"
)

// reconciled fits a stored state to the configuration: it forgets what is no
// longer captured and schedules the copies that are due. On a fresh start the
// state has no position, and begins at start.
func reconciled(stored *checkpoint.State, conf *config.Config, start checkpoint.Position, existing []*source.Collection) (*checkpoint.State, error) {
	s := stored.Clone()
	fresh := s.Position == ""
	bareToken := !fresh && s.Database == ""
	followed, err := config.CompilePatterns(s.Patterns)
	if err != nil {
		return nil, err
	}
	if fresh {
		s.Position = start
	}
	s.Database, s.Patterns = conf.Scope.Database, conf.Scope.Patterns.Texts
	s.CheckKeys = s.CheckKeys && conf.Gap.KnownKeys != nil
	maps.DeleteFunc(s.Collections, func(name, _ string) bool { return !conf.Scope.Captures(name) })
	s.Copies = slices.DeleteFunc(s.Copies, func(c checkpoint.Copy) bool { return !stillWanted(&c, conf) })

	for _, coll := range existing {
		if _, known := s.Collections[coll.Name]; known {
			continue
		}
		switch {
		case bareToken || followed.Match(coll.Name):
			// The stream may yet report a rename onto it, so its UUID has to wait.
			s.Collections[coll.Name] = ""
		case conf.Snapshot.Enabled:
			s.Collections[coll.Name] = ""
			s.Put(checkpoint.Copy{CopyID: checkpoint.CopyID{Collection: coll.Name}, Reason: checkpoint.Initial, First: fresh})
		default:
			s.Collections[coll.Name] = coll.UUID
		}
	}
	for _, name := range conf.Scope.Names {
		// One that does not exist yet comes through the stream whole.
		if _, known := s.Collections[name]; !known {
			s.Collections[name] = ""
		}
	}
	for _, b := range conf.Snapshot.Backfills {
		id := checkpoint.CopyID{Collection: b.Collection, Backfill: b.ID}
		if !slices.Contains(s.Backfills, b.ID) && s.Copy(id) == nil {
			s.Put(checkpoint.Copy{CopyID: id, Reason: checkpoint.Backfill, Filter: filterDigest(&b)})
		}
	}
	return s, nil
}

func stillWanted(c *checkpoint.Copy, conf *config.Config) bool {
	if c.Reason == checkpoint.Backfill {
		b := backfillOf(c, conf)
		return b != nil && filterDigest(b) == c.Filter
	}
	return conf.Scope.Captures(c.Collection) && (c.Reason == checkpoint.Gap || conf.Snapshot.Enabled)
}

func backfillOf(c *checkpoint.Copy, conf *config.Config) *config.Backfill {
	for i, b := range conf.Snapshot.Backfills {
		if b.ID == c.Backfill && b.Collection == c.Collection {
			return &conf.Snapshot.Backfills[i]
		}
	}
	return nil
}

func filterDigest(b *config.Backfill) string {
	if len(source.FieldNames(b.Filter)) == 0 {
		return ""
	}
	return strconv.FormatUint(xxhash.Sum64(b.Filter), 16)
}

// replaceWith returns the step to a state that was derived from the emitted one.
func replaceWith(next *checkpoint.State) checkpoint.Step {
	return func(s *checkpoint.State) { *s = *next.Clone() }
}

// find returns the collection with this name from a list in name order, or nil.
func find(collections []*source.Collection, name string) *source.Collection {
	i, found := slices.BinarySearchFunc(collections, name, func(c *source.Collection, name string) int { return strings.Compare(c.Name, name) })
	if !found {
		return nil
	}
	return collections[i]
}
