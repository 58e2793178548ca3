package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/config"
)

// Store keeps a checkpoint in a cache resource. It is not safe for concurrent use.
//
// The file cache truncates and then writes, so a crash can tear an entry. The
// store therefore writes a backup before the main entry, and one of the two is
// always whole. The backup is read only in place of a torn main entry: a missing
// one means that the user wants to start over.
type Store struct {
	resources *service.Resources
	conf      config.Checkpoint
	database  string

	// mainTorn is set while the backup may be the only whole copy, and so must
	// not be the next to be overwritten.
	mainTorn bool
	// writing holds a token while a write runs. One that outlives its timeout
	// keeps the token, so it can never land on top of a later one.
	writing chan struct{}
}

// NewStore returns the store that conf names.
func NewStore(resources *service.Resources, conf *config.Config) *Store {
	return &Store{resources: resources, conf: conf.Checkpoint, database: conf.Scope.Database, writing: make(chan struct{}, 1)}
}

// String says where the checkpoint is kept.
func (s *Store) String() string {
	return fmt.Sprintf("key %q of cache %q", s.conf.Key, s.conf.Cache)
}

func (s *Store) backupKey() string { return s.conf.Key + "_backup" }

// Load reads the checkpoint and writes nothing. Only if the key does not exist
// does it return neither a checkpoint nor an error.
func (s *Store) Load(ctx context.Context) (*Checkpoint, error) {
	stored, err := s.get(ctx, s.conf.Key)
	if errors.Is(err, service.ErrKeyNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the checkpoint at %s: %w", s, err)
	}
	c, err := Decode(stored)
	if s.mainTorn = errors.Is(err, errTorn); s.mainTorn {
		c, err = s.loadBackup(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("the checkpoint at %s is corrupt or unreadable: %w; restore it, or delete the key to start over", s, err)
	}
	if c.Database != "" && c.Database != s.database {
		return nil, fmt.Errorf("the checkpoint at %s belongs to database %q, not %q: give this input a checkpoint_key of its own", s, c.Database, s.database)
	}
	return c, nil
}

func (s *Store) loadBackup(ctx context.Context) (*Checkpoint, error) {
	var c *Checkpoint
	stored, err := s.get(ctx, s.backupKey())
	if err == nil {
		c, err = Decode(stored)
	}
	if err != nil {
		return nil, fmt.Errorf("%w, and its backup %q is no use: %w", errTorn, s.backupKey(), err)
	}
	return c, nil
}

func (s *Store) get(ctx context.Context, key string) (stored []byte, err error) {
	accessErr := s.resources.AccessCache(ctx, s.conf.Cache, func(c service.Cache) { stored, err = c.Get(ctx, key) })
	return stored, errors.Join(accessErr, err)
}

// Save writes a state and its schemas, within the write timeout.
func (s *Store) Save(ctx context.Context, state *State, schemas []byte) error {
	stored, err := Checkpoint{State: *state, Written: time.Now().UTC().Truncate(time.Second), Schemas: schemas}.Encode()
	if err == nil {
		err = s.setBoth(ctx, stored)
	}
	if err != nil {
		return fmt.Errorf("cannot write the checkpoint to %s: %w", s, err)
	}
	return nil
}

func (s *Store) setBoth(ctx context.Context, stored []byte) error {
	keys := []string{s.backupKey(), s.conf.Key}
	if s.mainTorn {
		keys[0], keys[1] = keys[1], keys[0]
	}
	for _, key := range keys {
		err := s.set(ctx, key, stored)
		if key == s.conf.Key {
			s.mainTorn = err != nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// set runs the write on a goroutine of its own, because some caches ignore
// their context.
func (s *Store) set(ctx context.Context, key string, stored []byte) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.conf.WriteTimeout,
		fmt.Errorf("the cache took longer than checkpoint_write_timeout (%v)", s.conf.WriteTimeout))
	defer cancel()
	select {
	case s.writing <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-s.writing }()
		var err error
		accessErr := s.resources.AccessCache(ctx, s.conf.Cache, func(c service.Cache) { err = c.Set(ctx, key, stored, nil) })
		done <- errors.Join(accessErr, err)
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
