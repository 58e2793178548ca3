package input

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/snapshot"
)

// The pages of all cursors together get this share of buffer_bytes. Each is in
// memory twice while it waits: as the driver's reply and as our copy.
const copyShare = 4

// lane is one range of one copy, for one turn.
type lane struct {
	id     checkpoint.CopyID
	index  int
	origin *render.Origin
	scan   *snapshot.Scan
}

// copyTurn gives the copies that are next in line one turn.
func (s *sequencer) copyTurn(ctx context.Context) error {
	surveys, err := s.surveyNext(ctx)
	if err != nil {
		return err
	}
	after, err := s.readAfter(ctx)
	if err != nil {
		return err
	}
	var lanes []lane
	for _, v := range surveys {
		if v.ranges != nil {
			if err := s.startCopy(v, after); err != nil {
				return err
			}
		}
		s.reportCopy(v.id)
		lanes = append(lanes, s.lanesOf(v, after)...)
	}
	if err := s.readLanes(ctx, s.withinBudget(lanes)); err != nil {
		return err
	}
	for _, v := range surveys {
		if c := s.state.Copy(v.id); c.Finished() {
			s.reportCopy(v.id)
			id := v.id
			if err := s.announce(render.CopyEnd(c), func(st *checkpoint.State) { st.Finish(id) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sequencer) lanesOf(v *survey, after bson.Timestamp) []lane {
	c := s.state.Copy(v.id)
	if after.Before(c.Started) {
		after = c.Started
	}
	var filter bson.D
	if field := s.conf.Gap.ChangedAt(c.Collection); c.Since != 0 && field != "" {
		filter = snapshot.ChangedSince(field, time.Unix(c.Since, 0).Add(-s.conf.Gap.Margin))
	} else if b := backfillOf(c, s.conf); b != nil {
		filter = snapshot.Matching(b.Filter)
	}
	turn := interleavedTurn
	if s.copyGoesFirst() {
		turn = soleTurn
	}

	origin := &render.Origin{Collection: v.collection, Reason: c.Reason, Backfill: c.Backfill, Started: c.Started, After: after}
	var lanes []lane
	for i, r := range c.Ranges {
		if !r.Finished {
			lanes = append(lanes, lane{id: v.id, index: i, origin: origin, scan: &snapshot.Scan{
				Source: s.src, Collection: v.collection, Range: r, Filter: filter, After: after, Until: time.Now().Add(turn),
				PageBytes: s.conf.BufferBytes / copyShare / snapshot.Cursors(s.conf), AverageBytes: int(v.stats.Average),
			}})
		}
	}
	return lanes
}

// withinBudget returns the first lanes whose pages fit together. A page has at
// least one document, so large documents leave room for fewer cursors.
func (s *sequencer) withinBudget(lanes []lane) []lane {
	left := s.conf.BufferBytes / copyShare
	for i, l := range lanes {
		if left -= max(l.scan.PageBytes, l.scan.AverageBytes); i > 0 && (left < 0 || i == snapshot.Cursors(s.conf)) {
			return lanes[:i]
		}
	}
	return lanes
}

// readLanes reads the lanes side by side, and emits their pages as they come.
// Each asks the server for its next page while its last is encoded.
func (s *sequencer) readLanes(ctx context.Context, lanes []lane) error {
	type arrival struct {
		lane lane
		page snapshot.Page
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	arrivals := make(chan arrival)
	readers, readCtx := errgroup.WithContext(ctx)
	for _, l := range lanes {
		readers.Go(func() error {
			return l.scan.Run(readCtx, func(page snapshot.Page) error {
				select {
				case arrivals <- arrival{l, page}:
					return nil
				case <-readCtx.Done():
					return readCtx.Err()
				}
			})
		})
	}
	s.workers.Go(func() {
		defer close(arrivals)
		_ = readers.Wait() // read again below
	})
	for a := range arrivals {
		if err := s.emitReads(ctx, a.lane, a.page); err != nil {
			return err
		}
	}
	return readers.Wait()
}

func (s *sequencer) emitReads(ctx context.Context, l lane, page snapshot.Page) error {
	// The steps stay in the ledger, so they must not hold on to the page.
	id, index, coll, rest, skipped := l.id, l.index, l.origin.Collection, page.Rest, page.Skipped
	err := s.emitEach(ctx, len(page.Documents), func(i int) error { return s.encoder.Read(l.origin, page.Documents[i]) }, progress{
		upTo: func(st *checkpoint.State, last *render.Message, count int) {
			c := st.Copy(id)
			c.Ranges[index] = snapshot.Past(c.Ranges[index], coll, checkpoint.Bound(last.Resume))
			c.Done += int64(count)
		},
		then: func(st *checkpoint.State) {
			c := st.Copy(id)
			c.Ranges[index] = rest
			c.Done += skipped
		},
	})
	s.progressed = s.progressed || err == nil
	return err
}
