// Package keyset remembers the keys that the destination may hold, in the
// checkpoint's cache, and finds those that the source no longer has.
//
// The keys are a log of numbered pieces. It need only be a superset of the
// destination's keys, since a sweep asks the source about each. The engine
// decides when it is swept, listed anew and trimmed.
package keyset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// tailEvery bounds how many pieces a tail lags behind, also in a copy, which
// otherwise writes none. Remove can then tell an evicted piece from the log's end.
const tailEvery = 16

// Log is the remembered keys under a checkpoint's key. It is safe for concurrent use.
//
// Each add is one write. The open piece goes to two tail entries in turn, so a
// torn write spares the keys that were stored before it; once it is large it goes
// to an entry of its own, and never changes again.
type Log struct {
	// SealAt is the size of records at which the open piece is closed. Until then
	// it is written whole with each new key, so this bounds the cost of one.
	SealAt int

	cache checkpoint.Cache
	key   string

	mu   sync.Mutex
	open piece
	// tailBytes is the stored size of the open piece, and nextTail its next entry.
	tailBytes, nextTail int
	// mustSeal is set after a seal that failed and yet may have landed. That entry
	// would hide from a restart whatever went to a tail after it.
	mustSeal bool
}

// New returns a log that must be recalled before any other use.
func New(cache checkpoint.Cache, checkpointKey string) *Log {
	return &Log{SealAt: 8 << 10, cache: cache, key: checkpointKey + "_keys"}
}

func (l *Log) pieceKey(number int64) string { return fmt.Sprintf("%s%d", l.key, number) }

func (l *Log) tailKey(tail int) string { return l.key + "_" + "ab"[tail:tail+1] }

// get returns errDamaged for an entry that is missing or cannot be read.
func (l *Log) get(ctx context.Context, key string) (*piece, []byte, error) {
	stored, err := l.cache.Get(ctx, key)
	if errors.Is(err, checkpoint.ErrNotFound) {
		return nil, nil, errDamaged
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot read the remembered keys from %s: %w", l.cache, err)
	}
	p, err := decode(stored)
	return p, stored, err
}

func (l *Log) set(ctx context.Context, key string, entry []byte) error {
	if err := l.cache.Set(ctx, key, entry); err != nil {
		return fmt.Errorf("cannot write the remembered keys to %s: %w", l.cache, err)
	}
	return nil
}

// find finds the end of the log, which may lie past the one that the checkpoint
// has. whole is false if keys are missing there.
func (l *Log) find(ctx context.Context, stored checkpoint.Keys) (end cdc.Mark, whole bool, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open, l.tailBytes = piece{number: stored.End.Piece, oldest: stored.Oldest, bytes: stored.End.Bytes}, 0
	if stored.First.Piece == stored.End.Piece {
		l.open.keys = stored.First.Keys
	}
	for number := max(stored.End.Piece-1, stored.First.Piece); ; number++ {
		p, entry, err := l.get(ctx, l.pieceKey(number))
		if err != nil && !errors.Is(err, errDamaged) {
			return cdc.Mark{}, false, err
		}
		if err == nil && p.number == number {
			l.open = p.next(entry)
		} else if number >= stored.End.Piece {
			break
		}
	}
	whole = true
	for tail := range 2 {
		p, entry, err := l.get(ctx, l.tailKey(tail))
		switch {
		case errors.Is(err, errDamaged):
		case err != nil:
			return cdc.Mark{}, false, err
		case p.number > l.open.number || p.number == l.open.number && p.keys >= l.open.keys:
			whole = whole && p.number == l.open.number
			l.open, l.tailBytes, l.nextTail = *p, len(entry), 1-tail
		}
	}
	whole = whole && l.open.keys >= stored.End.Keys
	l.open.keys = max(l.open.keys, stored.End.Keys)
	return l.end(), whole, nil
}

// next returns the empty piece that follows p, which is stored as entry.
func (p *piece) next(entry []byte) piece {
	return piece{number: p.number + 1, oldest: p.oldest, keys: p.keys, bytes: p.bytes + int64(len(entry)), previous: checksumOf(entry)}
}

func (l *Log) end() cdc.Mark {
	return cdc.Mark{Piece: l.open.number, Keys: l.open.keys, Bytes: l.open.bytes + int64(l.tailBytes)}
}

// namedKey is a document key in BSON, with its collection.
type namedKey struct {
	Namespace cdc.Namespace
	BSON      string
}

// add stores keys. It leaves out, and counts, those that are too long for a
// piece. After an error any of them may have been stored.
func (l *Log) add(ctx context.Context, keys []namedKey) (end cdc.Mark, tooLong int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p, sealed := l.open, false
	p.records = slices.Clip(p.records)
	for i := 0; i < len(keys) && err == nil; i++ {
		if len(keys[i].BSON) > longestKey {
			tooLong++
			continue
		}
		p.add(keys[i].Namespace, keys[i].BSON)
		sealed = len(p.records) >= mostRecords-longestKey-1<<10
		if sealed {
			err = l.seal(ctx, &p)
		}
	}
	switch {
	case err != nil, sealed:
	case l.mustSeal || len(p.records) >= l.SealAt:
		err = l.seal(ctx, &p)
	default:
		err = l.writeTail(ctx, &p)
	}
	return l.end(), tooLong, err
}

// cut closes the open piece, so that the keys so far can be trimmed apart from later ones.
func (l *Log) cut(ctx context.Context) (end cdc.Mark, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mustSeal || len(l.open.records) > 0 {
		err = l.seal(ctx, new(l.open))
	}
	return l.end(), err
}

func (l *Log) seal(ctx context.Context, p *piece) error {
	entry := p.encode()
	err := l.set(ctx, l.pieceKey(p.number), entry)
	l.mustSeal = err != nil
	if err != nil {
		return err
	}
	*p = p.next(entry)
	l.open, l.tailBytes = *p, 0
	if p.number%tailEvery == 0 {
		return l.writeTail(ctx, p)
	}
	return nil
}

func (l *Log) writeTail(ctx context.Context, p *piece) error {
	entry := p.encode()
	if err := l.set(ctx, l.tailKey(l.nextTail), entry); err != nil {
		return err
	}
	p.key = strings.Clone(p.key) // it shares its memory with a run of messages
	l.open, l.tailBytes, l.nextTail = *p, len(entry), 1-l.nextTail
	return nil
}

// cursor reads pieces in order.
type cursor struct {
	log      *Log
	number   int64
	previous uint32
}

// read passes on the keys of the next piece, and moves past it even if it is damaged.
func (c *cursor) read(ctx context.Context, take func(cdc.Namespace, cdc.Document)) error {
	c.log.mu.Lock()
	p, checksum := new(c.log.open), uint32(0)
	c.log.mu.Unlock()
	if c.number < p.number {
		sealed, entry, err := c.log.get(ctx, c.log.pieceKey(c.number))
		if errors.Is(err, errDamaged) {
			c.number, c.previous = c.number+1, 0
		}
		if err != nil {
			return err
		}
		p, checksum = sealed, checksumOf(entry)
	}
	follows := p.number == c.number && (c.previous == 0 || p.previous == 0 || p.previous == c.previous)
	c.number, c.previous = c.number+1, checksum
	if err := p.each(take); err != nil || !follows {
		return errDamaged
	}
	return nil
}

// verify reads the pieces from first through last, and writes the open one again.
// It returns errDamaged if the cache has lost or changed one.
func (l *Log) verify(ctx context.Context, first, last int64) error {
	for c := (cursor{log: l, number: first}); c.number <= last; {
		if err := c.read(ctx, func(cdc.Namespace, cdc.Document) {}); err != nil {
			return err
		}
	}
	_, _, err := l.add(ctx, nil)
	return err
}

// trim deletes the pieces from oldest up to first.
func (l *Log) trim(ctx context.Context, oldest, first int64) error {
	// The tail then leads Remove past the hole.
	_, _, err := l.add(ctx, nil)
	for number := oldest; number < first && err == nil; number++ {
		err = l.cache.Delete(ctx, l.pieceKey(number))
	}
	if err == nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.open.oldest = first
	}
	return err
}

// Remove deletes every entry of the log under a checkpoint's key. It needs no checkpoint.
func Remove(ctx context.Context, cache checkpoint.Cache, checkpointKey string) error {
	return New(cache, checkpointKey).remove(ctx)
}

func (l *Log) remove(ctx context.Context) error {
	cache := l.cache
	var oldest, end int64
	for tail := range 2 {
		p, _, err := l.get(ctx, l.tailKey(tail))
		if err == nil {
			oldest, end = max(oldest, p.oldest), max(end, p.number)
		} else if !errors.Is(err, errDamaged) {
			return err
		}
	}
	// Twice tailEvery, since the newer tail may be lost as well.
	for number := end; number < end+2*tailEvery; number++ {
		if _, err := cache.Get(ctx, l.pieceKey(number)); err == nil {
			end = number + 1
		} else if !errors.Is(err, checkpoint.ErrNotFound) {
			return err
		}
	}
	// From the end, and the tails last, so that another call finds what this one leaves.
	var err error
	for number := end - 1; number >= oldest && err == nil; number-- {
		err = cache.Delete(ctx, l.pieceKey(number))
	}
	for tail := 0; tail < 2 && err == nil; tail++ {
		err = cache.Delete(ctx, l.tailKey(tail))
	}
	return err
}
