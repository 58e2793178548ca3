package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

const (
	standardDocuments = 200_000
	standardSize      = 1000
	mostMB            = 200
)

// The targets are shares of a bare cursor's rate, and of our own at farRoundTrip.
var shareOfBare = map[string]float64{"Snapshot": 0.65, "Inserts": 1.25, "Updates": 1}

const shareWhenFar = 0.6

// throughput is the comparison, in thousands of documents a second.
func (b *bench) throughput(ctx context.Context) error {
	proxy, err := distant(b.server.Members[0].Address())
	if err != nil {
		return err
	}
	defer proxy.Close()
	far := toTheEnd(func(w work) (*pipeline, error) {
		w.url = urlThrough(proxy)
		return b.startOurs(w)
	})

	table("Work", "mongocdc", "At 20 ms", "Bare cursor", "Textbook", "mongoexport", "Share of the bare cursor (target)", "Share kept at 20 ms (target)", "Peak memory", "Cores, pipeline + server")
	var groups []barGroup
	err = b.dataset("standard", standardDocuments, standardSize).works(ctx, func(w work) error {
		contenders := []contender{toTheEnd(b.startOurs), bareCursor, far, toTheEnd(b.startTextbook)}
		if w.position == "" {
			contenders = append(contenders, b.mongoexport)
		}
		results, err := b.race(ctx, w, contenders...)
		if err != nil {
			return err
		}
		ours, bare, remote, textbook, export := results[0], results[1], results[2], results[3], ""
		bars := []bar{{"mongocdc", ours.rate}, {"at 20 ms", remote.rate}, {"textbook", textbook.rate}}
		if w.position == "" {
			export, bars = thousands(results[4].rate), append(bars, bar{"mongoexport", results[4].rate})
		}
		groups = append(groups, barGroup{w.name, append(bars, bar{"bare cursor", bare.rate})})

		share, kept, peak := ours.rate/bare.rate, remote.rate/ours.rate, max(ours.peakMB, remote.peakMB)
		row(w.name, thousands(ours.rate), thousands(remote.rate), thousands(bare.rate), thousands(textbook.rate), export,
			b.judge(share >= shareOfBare[w.name], w.name+", share of the bare cursor", fmt.Sprintf("%.2f (%v)", share, shareOfBare[w.name])),
			b.judge(kept >= shareWhenFar, w.name+", share kept at 20 ms", fmt.Sprintf("%.2f (%v)", kept, shareWhenFar)),
			b.judge(peak < mostMB, w.name+", memory", megabytes(peak)),
			fmt.Sprintf("%.1f + %.1f", ours.cores, ours.serverCores))
		return nil
	})
	if err != nil || b.chart == "" {
		return err
	}
	return drawChart(b.chart, groups)
}

// ours measures the input alone on a dataset's three works, under each variant's
// fields and output.
func (b *bench) ours(ctx context.Context, d *dataset, variants ...work) ([][]result, error) {
	results := make([][]result, len(variants))
	err := d.works(ctx, func(w work) error {
		for i := range results {
			w.fields, w.output = variants[i].fields, variants[i].output
			r, err := b.race(ctx, w, toTheEnd(b.startOurs))
			if err != nil {
				return err
			}
			results[i] = append(results[i], r[0])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return results, d.db.Drop(ctx)
}

func resultRow(name string, results []result) {
	peak := slices.MaxFunc(results, func(a, b result) int { return cmp.Compare(a.peakMB, b.peakMB) })
	row(name, thousands(results[0].rate), thousands(results[1].rate), thousands(results[2].rate), megabytes(peak.peakMB))
}

// shapes varies the documents and the output.
func (b *bench) shapes(ctx context.Context) error {
	table("Shape", "Snapshot", "Inserts", "Updates", "Peak memory")
	spread := b.dataset("spread", standardDocuments, standardSize)
	spread.collections = 500
	for _, shape := range []struct {
		data     *dataset
		variants []work
	}{
		{b.dataset("small", standardDocuments, 200), []work{{name: "200 B documents"}}},
		{b.dataset("large", 4000, 100_000), []work{{name: "100 KB documents"}}},
		{spread, []work{{name: "500 collections"}}},
		{b.dataset("acks", standardDocuments, standardSize), []work{
			{name: "Acks take 5 ms", output: "slow"},
			{name: "The same, `checkpoint_limit: 10000`", output: "slow", fields: "checkpoint_limit: 10000"},
		}},
	} {
		results, err := b.ours(ctx, shape.data, shape.variants...)
		if err != nil {
			return err
		}
		for i, variant := range shape.variants {
			resultRow(variant.name, results[i])
		}
	}

	const revisions = 50_000
	hot := b.dataset("hot", 1, standardSize)
	if _, err := hot.insert(ctx); err != nil {
		return err
	}
	position, err := hot.write(ctx, make([]int, revisions), revise)
	if err != nil {
		return err
	}
	results, err := b.race(ctx, work{dataset: hot, name: "Updates", position: position, messages: revisions}, toTheEnd(b.startOurs))
	if err != nil {
		return err
	}
	row("One hot document", "", "", thousands(results[0].rate), megabytes(results[0].peakMB))
	return nil
}
