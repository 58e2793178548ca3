package checkpoint

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Replay is how a former holder of the lease asks the holder to go back.
//
// A request to the destination can outlive the lease, and put version 1 of a
// document over the version 2 that the successor has sent. Its sender hears the
// late answer, and asks for a replay from the position that it had stored, which
// precedes both. The holder rewinds, stores that, clears the request, and only
// then sends again.
type Replay struct {
	cache SharedCache
	key   string
}

type replayRequest struct {
	From cdc.Position `json:"from"`
}

// NewReplay returns the place for requests on a checkpoint's key.
func NewReplay(cache SharedCache, key string) Replay {
	return Replay{cache: cache, key: key + "_replay"}
}

// Request asks for a replay. It returns ErrExists while a request for a shorter
// one is in its way, and must then be called again.
func (r Replay) Request(ctx context.Context, from cdc.Position) error {
	request, _ := json.Marshal(replayRequest{From: from}) // it holds nothing that JSON cannot
	if err := r.cache.Add(ctx, r.key, request); !errors.Is(err, ErrExists) {
		return err
	}
	pending, err := r.Pending(ctx)
	switch {
	case err != nil:
		return err
	case pending == cdc.NoPosition:
		return r.cache.Set(ctx, r.key, request)
	case pending > from:
		return ErrExists
	}
	return nil
}

// Pending returns the position that is asked for, or NoPosition. A torn request
// counts as none.
func (r Replay) Pending(ctx context.Context) (cdc.Position, error) {
	stored, err := r.cache.Get(ctx, r.key)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return cdc.NoPosition, err
	}
	var request replayRequest
	if json.Unmarshal(stored, &request) != nil || request.From.Timestamp().IsZero() {
		return cdc.NoPosition, nil
	}
	return request.From, nil
}

// Clear removes the request.
func (r Replay) Clear(ctx context.Context) error { return r.cache.Delete(ctx, r.key) }

// Rewind moves the position back, if it is past to. No engine may be running on h.
func (h *Head) Rewind(to cdc.Position) {
	h.goBack(to)
	h.LastEvent, h.RestoredAt, h.FilteredAt = Event{}, cdc.Time{}, cdc.Time{}
}

func (h *Head) goBack(to cdc.Position) {
	if h.Keys.Status != NoKeys {
		// An old change can put back a row whose key has been forgotten since.
		h.Keys.CopiedBy = cdc.Later(h.Keys.CopiedBy, h.Position.Timestamp())
	}
	h.Position, h.Rewound = min(h.Position, to), true
}

// Replay is Rewind for messages that may have arrived late. It keeps the signs of a
// restore, since the position may go back to a time that both histories share.
func (h *Head) Replay(from cdc.Position) {
	// Once a sweep has asked for a listing, a dropped collection may be forgotten too.
	if h.Keys.First.Keys > 0 || h.Keys.Relist {
		h.Keys.LateUntil = cdc.Later(h.Keys.LateUntil, h.Position.Timestamp())
	}
	h.goBack(from)
}
