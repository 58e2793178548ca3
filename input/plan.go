package input

import (
	"context"
	"slices"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/internal/source"
	"github.com/mongocdc/mongocdc/snapshot"
)

// survey is what the server says of a copy's collection before a turn.
type survey struct {
	id checkpoint.CopyID
	// planned and uuid are the copy's, from when the survey began.
	planned bool
	uuid    string

	collection *source.Collection
	stats      source.Stats
	// ranges is set if the copy must begin, or begin again because its
	// collection is no longer the same one.
	ranges []checkpoint.Range
	err    error
}

// surveyAll describes the collections of some copies. Cutting a large one takes
// long, so changes flow meanwhile if they may.
func (s *sequencer) surveyAll(ctx context.Context, copies []*checkpoint.Copy) ([]*survey, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	clear(s.renamed)
	var takers sync.WaitGroup
	var surveys []*survey
	for _, c := range copies {
		v := &survey{id: c.CopyID, planned: c.Planned(), uuid: c.UUID}
		surveys = append(surveys, v)
		takers.Go(func() { v.err = v.take(ctx, s.src) })
	}
	if s.copyGoesFirst() || !slices.ContainsFunc(surveys, func(v *survey) bool { return !v.planned }) {
		takers.Wait()
		return surveys, ctx.Err()
	}

	taken := make(chan struct{})
	s.workers.Go(func() {
		defer close(taken)
		takers.Wait()
	})
	for more := true; more; {
		var err error
		if more, err = s.follow(ctx, taken); err != nil {
			return nil, err
		}
	}
	// A rename in those changes has reset the copy, and outdated its survey.
	return slices.DeleteFunc(surveys, func(v *survey) bool { return s.renamed[v.id.Collection] }), nil
}

func (v *survey) take(ctx context.Context, src *source.Source) (err error) {
	if v.collection, err = src.Refresh(ctx, v.id.Collection); err != nil {
		return err
	}
	if v.collection.Exists() {
		if v.stats, err = src.Stats(ctx, v.id.Collection); err != nil {
			return err
		}
	}
	switch {
	case v.planned && v.uuid == v.collection.UUID:
	case v.collection.Exists():
		v.ranges, err = snapshot.Cut(ctx, src, v.id.Collection, v.stats)
	default:
		// It may exist by the time of the turn.
		v.ranges = []checkpoint.Range{{}}
	}
	return err
}

// startCopy records a copy's ranges, and what it may skip.
func (s *sequencer) startCopy(v *survey, started bson.Timestamp) error {
	c := *s.state.Copy(v.id)
	c.Started, c.UUID, c.Ranges = started, v.collection.UUID, v.ranges
	c.Done, c.Estimated = 0, v.stats.Count
	sameCollection := v.collection.Exists() && s.state.Collections[c.Collection] == c.UUID
	if !sameCollection || s.conf.Gap.ChangedAt(c.Collection) == "" {
		c.Since = 0
	}
	delete(s.meters, c.CopyID)
	return s.announce(render.CopyStart(&c), func(st *checkpoint.State) { st.Put(c) })
}
