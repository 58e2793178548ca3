package input

import (
	"cmp"
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/snapshot"
)

// The pages of all cursors together get this share of buffer_bytes. Each is in
// memory twice while it waits: as the driver's reply and as our copy.
const copyShare = 4

// lane is one range of one copy, for one turn.
type lane struct {
	survey *survey
	index  int
	origin *render.Origin
	scan   *snapshot.Scan
}

// copyTurn gives some copies one turn.
func (s *sequencer) copyTurn(ctx context.Context, copies []*checkpoint.Copy) error {
	surveys, err := s.surveyAll(ctx, copies)
	if err != nil {
		return err
	}
	after, err := s.readAfter(ctx)
	if err != nil {
		return err
	}
	var lanes []lane
	for _, v := range surveys {
		if v.err != nil {
			continue
		}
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
		if err := s.endTurn(v.id, v.err); err != nil {
			return err
		}
	}
	return nil
}

func (s *sequencer) endTurn(id checkpoint.CopyID, failure error) error {
	if failure != nil {
		return s.setBack(id, failure)
	}
	delete(s.setbacks, id)
	c := s.state.Copy(id)
	if !c.Finished() {
		return nil
	}
	s.reportCopy(id)
	return s.announce(render.CopyEnd(c), func(st *checkpoint.State) { st.Finish(id) })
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
			lanes = append(lanes, lane{survey: v, index: i, origin: origin, scan: &snapshot.Scan{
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
// Each asks the server for its next page while its last is encoded. A lane's
// error goes to its survey, and ends only that lane's turn.
func (s *sequencer) readLanes(ctx context.Context, lanes []lane) error {
	type arrival struct {
		lane lane
		page snapshot.Page
		// last marks a lane's end, which has err in place of a page.
		last bool
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	arrivals := make(chan arrival)
	arrive := func(a arrival) error {
		select {
		case arrivals <- a:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	for _, l := range lanes {
		s.workers.Go(func() {
			err := l.scan.Run(ctx, func(page snapshot.Page) error { return arrive(arrival{lane: l, page: page}) })
			_ = arrive(arrival{lane: l, last: true, err: err})
		})
	}
	for running := len(lanes); running > 0 && ctx.Err() == nil; {
		select {
		case <-ctx.Done():
		case a := <-arrivals:
			if a.last {
				running--
				a.lane.survey.err = cmp.Or(a.lane.survey.err, a.err)
			} else if err := s.emitReads(ctx, a.lane, a.page); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

func (s *sequencer) emitReads(ctx context.Context, l lane, page snapshot.Page) error {
	defer page.Release()
	// The steps stay in the ledger, so they must not hold on to the page.
	id, index, coll, rest, skipped := l.survey.id, l.index, l.origin.Collection, page.Rest, page.Skipped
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
