package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// blocked measures memory with 4 MB documents behind an output that never acks,
// and then while the same backlog drains.
func (b *bench) blocked(ctx context.Context) error {
	const size, mostMB = 4_000_000, 400
	text := prose(rand.New(rand.NewPCG(3, 3)), size)
	table("4 MB documents", "Work", "Peak memory, output blocked", "Draining into `drop`")
	for _, documents := range []int{50, 500} {
		d := b.dataset(fmt.Sprint("blocked", documents), documents, size)
		d.document = func(i, _ int) bson.D { return bson.D{{Key: "_id", Value: idOf(i)}, {Key: "text", Value: text}} }
		err := d.works(ctx, func(w work) error {
			drained, err := toTheEnd(b.startOurs)(ctx, w)
			if err != nil {
				return err
			}
			w.output = "blocked"
			p, err := b.startOurs(w)
			if err != nil {
				return err
			}
			defer p.Kill()
			time.Sleep(4 * time.Second)
			stuck, err := p.now()
			if err != nil {
				return err
			}
			what := fmt.Sprintf("Memory, %d documents of 4 MB, %s", documents, w.name)
			row(fmt.Sprint(documents), w.name, b.judge(stuck.PeakMB < mostMB, what, megabytes(stuck.PeakMB)), b.judge(drained.PeakMB < mostMB, what, megabytes(drained.PeakMB)))
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
