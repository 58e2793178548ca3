package main

import (
	"context"
	"fmt"
)

// scale repeats the standard works with ten times the documents. The two sizes take turns.
func (b *bench) scale(ctx context.Context) error {
	// Two runs of the same work differ by about this much.
	const noise = 0.1
	// The smaller goes last, because a stream reads on into whatever follows its backlog.
	datasets := []*dataset{b.dataset("tenfold", 10*standardDocuments, standardSize), b.dataset("once", standardDocuments, standardSize)}
	table("Work", "200,000 documents", "2,000,000 documents", "Peak memory at 200,000", "At 2,000,000", "µs of CPU a document at 200,000, pipeline + server", "At 2,000,000")
	return worksOf(ctx, datasets, func(works []work) error {
		ours := toTheEnd(b.startOurs)
		results, err := b.inTurn(ctx, entrant{ours, works[0]}, entrant{ours, works[1]})
		if err != nil {
			return err
		}
		name, large, small := works[0].name, results[0], results[1]
		row(name, thousands(small.rate), b.judge(large.rate >= small.rate*(1-noise), name+", throughput at ten times the documents", thousands(large.rate)),
			megabytes(small.peakMB), b.judge(large.peakMB <= small.peakMB*(1+noise), name+", memory at ten times the documents", megabytes(large.peakMB)),
			cpuEach(small), cpuEach(large))
		return nil
	})
}

func cpuEach(r result) string {
	return fmt.Sprintf("%.1f + %.1f", 1e6*r.cores/r.rate, 1e6*r.serverCores/r.rate)
}
