package input

import (
	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/snapshot"
)

func (s *source) describe(t *task, c engine.Describe) (err error) {
	src, d := s.current.Load(), engine.Described{Task: t.id}
	if d.Collection, err = src.Refresh(t.ctx, c.Namespace); err != nil {
		return err
	}
	var stats mongodb.Stats
	if d.Collection.Exists() {
		stats, err = src.Stats(t.ctx, c.Namespace)
	}
	if err == nil && d.Collection.Exists() && d.Collection.UUID != c.Planned {
		d.Ranges, err = snapshot.Cut(t.ctx, src, c.Namespace, stats, c.Ranges, s.conf.AutoBucket)
	}
	if err == nil && d.Collection.Exists() && (d.Collection.UUID != c.Planned || c.Sample) {
		// The source remembers its description, which must not hold on to the sample.
		sampled, budget := *d.Collection, s.conf.Engine.Budget
		sampled.Sample, err = snapshot.Sample(t.ctx, src, d.Collection, stats, len(d.Ranges), budget.CopyPages/budget.Cursors)
		d.Collection = &sampled
	}
	if err == nil {
		d.Count, d.AverageBytes = stats.Count, int(stats.Average)
		t.post(d)
	}
	return err
}

func (s *source) scan(t *task, c engine.Scan) error {
	scan := snapshot.Scan{
		Source: s.current.Load(), Collection: c.Collection, Range: c.Range, Filter: snapshot.Matching(c.Filter),
		After: c.After, PageBytes: c.PageBytes, AverageBytes: c.AverageBytes,
	}
	if c.ChangedAt != "" {
		scan.Filter = snapshot.ChangedSince(c.ChangedAt, c.Since)
	}
	return scan.Run(t.ctx, func(page snapshot.Page) (err error) {
		read := engine.ScanPage{Task: t.id, Documents: page.Documents, Rest: page.Rest, Skipped: page.Skipped}
		if page.Rest.Finished {
			if read.SeenAt, err = scan.Source.Now(t.ctx); err != nil {
				return err
			}
		}
		_, err = t.give(read)
		return err
	})
}
