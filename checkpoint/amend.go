package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// What a command does to a checkpoint while no engine runs on it.

// Amend stores the Head of c, which Load has returned. schemas holds those of a
// version 1 checkpoint, unpacked.
func (s *Store) Amend(ctx context.Context, now time.Time, c *Checkpoint, schemas map[cdc.Namespace][]byte) error {
	if c.MissingParts > 0 {
		// The next start must see the loss, to copy those collections.
		return fmt.Errorf("the cache has lost %d parts of the checkpoint at %s: start the pipeline once, which mends that, or run mongocdc checkpoint reset", c.MissingParts, s)
	}
	if c.Version > 0 {
		return s.Save(ctx, now, Update{Head: c.Head, Schemas: schemas})
	}
	// A bare token stays one, since it says that no collection needs a copy.
	var bare struct {
		Data string `json:"_data"`
		token
	}
	if bare.Data, bare.TypeBits.Binary.Bytes = c.Position.Parts(); len(bare.TypeBits.Binary.Bytes) > 0 {
		bare.TypeBits.Binary.Subtype = "00"
	}
	stored, _ := json.Marshal(bare) // it holds nothing that JSON cannot
	if err := s.writeMain(ctx, stored); err != nil {
		return fmt.Errorf("cannot write the checkpoint to %s: %w", s, err)
	}
	return nil
}

// Remove deletes the checkpoint with its backup and parts, whatever they hold. If
// it is cut short, a second call deletes the rest.
func (s *Store) Remove(ctx context.Context) error {
	parts, err := s.findParts(ctx)
	if err != nil {
		return s.unreadable(err)
	}
	slices.Reverse(parts)
	for _, key := range append([]string{s.key, s.backupKey()}, parts...) {
		if err := s.cache.Delete(ctx, key); err != nil {
			return fmt.Errorf("cannot remove the checkpoint at %s: %w", s, err)
		}
	}
	return nil
}

// findParts also looks past those that are listed: the list may be corrupt, or a
// crash may have come before it was written. A cache cannot list its keys.
func (s *Store) findParts(ctx context.Context) (keys []string, err error) {
	const longestGap = 64
	end := longestGap
	for _, key := range []string{s.key, s.backupKey()} {
		stored, err := s.cache.Get(ctx, key)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return nil, err
		}
		if c, err := Decode(stored); err == nil {
			end = max(end, len(c.parts.Versions)+longestGap)
		}
	}
	for i := 0; i < end; i++ {
		for _, slot := range []byte("ab") {
			key := partKey(s.key, i, slot)
			switch _, err := s.cache.Get(ctx, key); {
			case err == nil:
				keys, end = append(keys, key), max(end, i+1+longestGap)
			case !errors.Is(err, ErrNotFound):
				return nil, err
			}
		}
	}
	return keys, nil
}
