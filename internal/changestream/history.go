package changestream

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb"
)

// The server resumes after any position that its oplog spans, also one from a
// history that it no longer has: its files were restored from a snapshot, or a shard
// was removed. The driver resumes by itself, so each new cursor is checked before
// anything that it has read is passed on.

const (
	codeTransactionLost = 217

	// A search for the last change is short while the cursor stands still, as on a
	// lagging member, since it is made again once the cursor moves.
	shortSearch, longSearch = 2 * time.Second, 30 * time.Second
)

// History is what a deployment must still have for a position to be its own.
type History struct {
	// LastChange is the time of the last change before the position, or zero.
	LastChange cdc.Time
	// Shards is what Stream.Shards last gave.
	Shards []string
}

// finding is the result of a search for an event.
type finding uint8

const (
	found finding = iota
	absent
	// outOfReach: the oplog has rolled past it, or the server will not show it.
	outOfReach
	outOfTime
)

// Shards lists the shards in order, if there are any and the user may see them.
func (s *Stream) Shards() []string { return s.history.Shards }

// checkHistory returns a *cdc.LostError if the cursor that has read a page after a
// position is in another history. Otherwise it adds the page to the history.
func (s *Stream) checkHistory(ctx context.Context, after cdc.Position, p *page) error {
	moved, isNew := s.position > after || len(p.events) > 0, s.cursor.ID() != s.checkedCursor || s.cursor.ID() == 0
	s.checkedCursor = s.cursor.ID()
	var other string
	var err error
	if isNew {
		s.searchDue = !s.history.LastChange.IsZero()
		other, err = s.checkTopologyAndOplog(ctx, after)
	}
	if other == "" && err == nil && s.searchDue && (isNew || moved) {
		other, err = s.checkLastChange(ctx, moved)
	}
	if other != "" {
		return &cdc.LostError{Position: after, OtherHistory: other}
	}
	if len(p.events) > 0 {
		s.history.LastChange = p.events[len(p.events)-1].Time
	}
	return err
}

func (s *Stream) checkTopologyAndOplog(ctx context.Context, after cdc.Position) (other string, err error) {
	at := after.Timestamp()
	shards, removed, err := removedShard(ctx, s.src, s.history.Shards, at)
	if err != nil {
		return "", err
	}
	if removed != "" {
		return fmt.Sprintf("shard %q has been removed, and its changes with it", removed), nil
	}
	s.history.Shards = shards.Names
	if shards.ChangedAt.After(s.history.LastChange) {
		// The last change may have been on a shard that has gone since.
		s.searchDue = false
	}

	// A position has the time of an oplog entry or, where a stream began, of the
	// tick after one. One that was given as a date has no tick.
	if at.I == 0 {
		return "", nil
	}
	skips, err := s.src.OplogSkips(ctx, cdc.Time{T: at.T, I: at.I - 1}, at)
	if skips {
		return "its oplog has no entry at that time, as after a restore from a snapshot", nil
	}
	return "", err
}

// removedShard returns the shards, and the name of any that has been removed since a time.
func removedShard(ctx context.Context, src *mongodb.Source, known []string, since cdc.Time) (shards mongodb.Shards, removed string, err error) {
	shards, err = src.Shards(ctx)
	// A stream that has passed a removal has read all that the shard had.
	if err != nil || shards.Names == nil || !shards.ChangedAt.IsZero() && !shards.ChangedAt.After(since) {
		return shards, "", err
	}
	// The log also has one that was added after the last cursor was opened.
	logged, err := src.ShardsRemovedSince(ctx, cdc.WallTime(since))
	for _, name := range slices.Concat(known, logged) {
		if !slices.Contains(shards.Names, name) {
			return shards, name, err
		}
	}
	return shards, "", err
}

func (s *Stream) checkLastChange(ctx context.Context, moved bool) (other string, err error) {
	at, limit := s.history.LastChange, shortSearch
	if moved {
		limit = longSearch
	}
	result, err := search(ctx, s.src.OnAnyMember(), at, limit)
	if err == nil && result == absent && !s.src.WatchesDeployment() {
		// It may be of a database that is no longer captured.
		var wider finding
		if wider, err = search(ctx, s.src.OnDeployment(), at, limit); wider == found {
			result = found
		}
	}
	if err != nil {
		return "", err
	}
	s.searchDue = result == outOfTime && !moved
	stamp := cdc.WallTime(at).Format(time.RFC3339)
	if result == outOfTime && moved {
		s.src.Connection.Warn(fmt.Sprintf("The server did not get to the last change, of %s, within %v, so a restore from a snapshot would not be noticed", stamp, limit))
	}
	if result == absent {
		return fmt.Sprintf("it lacks the change of %s that was read from it, as after a restore from a snapshot", stamp), nil
	}
	return "", nil
}

// search looks for any event at a cluster time. It goes by no token and no filter,
// since those change with the server's version and with the configuration.
func search(ctx context.Context, src *mongodb.Source, at cdc.Time, limit time.Duration) (finding, error) {
	// Under a deadline the driver would retry a failing server without a pause.
	limited, cancel := context.WithCancel(ctx)
	defer cancel()
	defer time.AfterFunc(limit, cancel).Stop()

	opts := options.ChangeStream().SetStartAtOperationTime(&at).SetBatchSize(1).SetMaxAwaitTime(100 * time.Millisecond)
	if src.Version.AtLeast(6) {
		opts.SetShowExpandedEvents(true)
	}
	cursor, err := src.Watch(limited, mongo.Pipeline{{{Key: "$project", Value: bson.M{"_id": 1}}}}, opts)
	if err == nil {
		defer mongodb.Release(ctx, cursor.Close)
	}
	for err == nil {
		hasEvent := cursor.TryNext(limited)
		switch {
		case hasEvent && cdc.PositionOf(cdc.ID(cursor.Current).Value).Timestamp().Equal(at):
			return found, nil
		case positionOf(cursor).Timestamp().After(at):
			return absent, nil
		}
		err = cursor.Err()
	}
	switch {
	case mongodb.HasCode(err, codeHistoryLost, codeTransactionLost) || mongodb.Refused(err) || tooLarge(err):
		return outOfReach, nil
	case ctx.Err() == nil && (limited.Err() != nil || mongo.IsTimeout(err)):
		return outOfTime, nil
	}
	return outOfReach, err
}
