package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Cache is where a checkpoint is kept. A write that fails may have been made in
// whole or in part, but never lands after a later one.
type Cache interface {
	// Get returns ErrNotFound for a key that has no value.
	Get(ctx context.Context, key string) ([]byte, error)
	Set(ctx context.Context, key string, value []byte) error
	// Delete succeeds for a key that has no value.
	Delete(ctx context.Context, key string) error
	// String names the cache for an error.
	fmt.Stringer
}

// ErrNotFound is the error of a key that has no value.
var ErrNotFound = errors.New("the key has no value")

// Update is what has changed since the last one.
type Update struct {
	Head Head
	// Collections holds nil for a collection that is forgotten.
	Collections map[cdc.Namespace]*Collection
	// Schemas holds nil for a schema that is forgotten.
	Schemas map[cdc.Namespace][]byte
}

// Store keeps a checkpoint in a cache. It is not safe for concurrent use.
//
// The file cache truncates and then writes, so a crash can tear an entry. The
// store therefore writes a backup before the main entry, and one of the two is
// always whole. The backup is read only in place of a torn main entry: a missing
// one means that the user wants to start over.
type Store struct {
	cache  Cache
	key    string
	layout layout

	// mainTorn is set while the backup may be the only whole copy, and so must
	// not be the next to be overwritten.
	mainTorn bool
	// unsettled is a main entry whose write has failed. Until it is written, a
	// restart may find it or the one before, so the parts of both must stay.
	unsettled []byte
}

// NewStore returns the store under a key.
func NewStore(cache Cache, key string) *Store {
	return &Store{cache: cache, key: key, layout: newLayout()}
}

// String says where the checkpoint is kept.
func (s *Store) String() string { return fmt.Sprintf("key %q of %s", s.key, s.cache) }

func (s *Store) backupKey() string { return s.key + "_backup" }

// Load reads the checkpoint and writes nothing. Only if the key does not exist
// does it return neither a checkpoint nor an error.
func (s *Store) Load(ctx context.Context) (*Checkpoint, error) {
	s.layout = newLayout()
	stored, err := s.cache.Get(ctx, s.key)
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, s.unreadable(err)
	}
	c, err := Decode(stored)
	s.mainTorn = errors.Is(err, errTorn)
	if s.mainTorn {
		c, err = s.Backup(ctx)
		if err != nil {
			err = fmt.Errorf("%w, and its backup %q is no use: %w", errTorn, s.backupKey(), err)
		}
	}
	if err != nil {
		return nil, s.corrupt(err)
	}
	c.FromBackup = s.mainTorn
	return c, s.loadParts(ctx, c)
}

// Backup reads the backup of the main entry, without its parts.
func (s *Store) Backup(ctx context.Context) (*Checkpoint, error) {
	stored, err := s.cache.Get(ctx, s.backupKey())
	if err != nil {
		return nil, err
	}
	return Decode(stored)
}

func (s *Store) unreadable(err error) error {
	return fmt.Errorf("cannot read the checkpoint at %s: %w", s, err)
}

func (s *Store) corrupt(err error) error {
	return fmt.Errorf("the checkpoint at %s is corrupt or unreadable: %w; restore it, or start over with mongocdc checkpoint reset", s, err)
}

// Save writes the checkpoint with an update. If that fails, the next Save
// writes this update too.
func (s *Store) Save(ctx context.Context, now time.Time, u Update) error {
	s.layout.apply(u)
	if err := s.write(ctx, main{Head: u.Head, Written: now.UTC().Truncate(time.Second)}); err != nil {
		return fmt.Errorf("cannot write the checkpoint to %s: %w", s, err)
	}
	return nil
}

func (s *Store) write(ctx context.Context, m main) error {
	if s.unsettled != nil && len(s.layout.parts) > 0 {
		if err := s.writeMain(ctx, s.unsettled); err != nil {
			return err
		}
	}
	if err := s.writeParts(ctx); err != nil {
		return err
	}
	m.Collections, m.Parts = s.layout.inline.records, s.layout.commit(s.key)
	stored, err := m.encode()
	if err != nil {
		return err
	}
	if err := s.writeMain(ctx, stored); err != nil {
		return err
	}
	return s.deleteEmptyParts(ctx)
}

func (s *Store) writeMain(ctx context.Context, stored []byte) error {
	s.unsettled = stored
	keys := []string{s.backupKey(), s.key}
	if s.mainTorn {
		keys[0], keys[1] = keys[1], keys[0]
	}
	for _, key := range keys {
		err := s.cache.Set(ctx, key, stored)
		if key == s.key {
			s.mainTorn = err != nil
		}
		if err != nil {
			return err
		}
	}
	s.unsettled = nil
	return nil
}
