package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
)

// partList is how the main entry names its parts.
type partList struct {
	// Key is the checkpoint's key when the parts were written. It lets a main
	// entry that is copied to another key find them.
	Key      string        `json:"key"`
	Versions []partVersion `json:"versions"`
}

// partVersion is the letter of a slot and then a checksum. Each part has the
// slots a and b, and is written to the one that the main entry does not name, so
// the main entry alone commits a checkpoint.
type partVersion string

// noVersion stands for a part that is not in use.
const noVersion partVersion = ""

func versionOf(slot byte, stored []byte) partVersion {
	return partVersion(fmt.Sprintf("%c%08x", slot, crc32.ChecksumIEEE(stored)))
}

func (v partVersion) otherSlot() byte {
	if v != noVersion && v[0] == 'a' {
		return 'b'
	}
	return 'a'
}

func partKey(key string, index int, slot byte) string {
	return fmt.Sprintf("%s_part%d%c", key, index, slot)
}

// loadParts adds the parts' collections to c, and lays them out as they are stored.
func (s *Store) loadParts(ctx context.Context, c *Checkpoint) error {
	l := &s.layout
	for i, version := range c.parts.Versions {
		p := &part{records: records{}}
		l.parts = append(l.parts, p)
		if version == noVersion {
			continue
		}
		stored, err := s.cache.Get(ctx, partKey(c.parts.Key, i, version[0]))
		if err != nil && !errors.Is(err, ErrNotFound) {
			return s.unreadable(err)
		}
		if c.parts.Key == s.key {
			p.listed, p.written, p.stored = version, version, true
		}
		if versionOf(version[0], stored) != version {
			c.MissingParts++
			p.changed = true
			continue
		}
		if err := decodeStrictly(stored, &p.records); err != nil {
			return s.corrupt(err)
		}
		if err := c.add(p.records); err != nil {
			return s.corrupt(err)
		}
		for ns := range p.records {
			l.home[ns] = p
		}
		l.newest, p.changed = p, c.parts.Key != s.key
	}
	maps.Copy(l.schemas, c.Schemas)
	for ns, collection := range c.Collections {
		if l.home[ns] == nil {
			l.put(l.newest, ns, collection)
		}
	}
	return nil
}

func (s *Store) writeParts(ctx context.Context) error {
	for i, p := range s.layout.parts {
		if !p.changed {
			continue
		}
		p.written = noVersion
		if len(p.records) > 0 {
			slot, stored := p.listed.otherSlot(), p.records.encode()
			p.stored = true
			if err := s.cache.Set(ctx, partKey(s.key, i, slot), stored); err != nil {
				return err
			}
			p.written = versionOf(slot, stored)
		}
		p.changed = false
	}
	return nil
}

func (s *Store) deleteEmptyParts(ctx context.Context) error {
	for i, p := range s.layout.parts {
		if !p.stored || p.listed != noVersion {
			continue
		}
		for _, slot := range []byte("ab") {
			if err := s.cache.Delete(ctx, partKey(s.key, i, slot)); err != nil {
				return err
			}
		}
		p.stored = false
	}
	return nil
}
