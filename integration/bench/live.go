package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"golang.org/x/sync/errgroup"
)

// traffic makes 1,000 majority writes a second, inserts and updates in turn,
// until stop is closed. Each sets a revision of its own, and no two touch one
// document. It returns when the server acknowledged each revision.
func (d *dataset) traffic(ctx context.Context, first int, stop <-chan struct{}) (map[int64]time.Time, error) {
	var mu sync.Mutex
	committed := map[int64]time.Time{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for n, began := 0, time.Now(); ctx.Err() == nil; n++ {
		select {
		case <-stop:
			return committed, group.Wait()
		case <-time.After(time.Until(began.Add(time.Duration(n) * time.Millisecond))):
		}
		revision := first + n
		group.Go(func() (err error) {
			if revision%2 == 0 {
				doc := order(d.documents+revision, d.size)
				doc[3].Value = revision
				_, err = d.collection(0).InsertOne(ctx, doc)
			} else {
				_, err = d.collection(0).UpdateByID(ctx, idOf(revision%d.documents), bson.D{{Key: "$set", Value: bson.D{{Key: "revision", Value: revision}}}})
			}
			mu.Lock()
			defer mu.Unlock()
			committed[int64(revision)] = time.Now()
			return err
		})
	}
	return nil, errors.Join(group.Wait(), ctx.Err())
}

// delays waits for every committed write to reach the output, and returns how
// long each took.
func (p *pipeline) delays(committed map[int64]time.Time) ([]time.Duration, error) {
	for range 100 {
		r, err := p.now()
		if err != nil {
			return nil, err
		}
		var delays []time.Duration
		for revision, at := range committed {
			if arrived, ok := r.Arrivals[revision]; ok {
				delays = append(delays, max(0, arrived.Sub(at)))
			}
		}
		if len(delays) == len(committed) {
			return delays, nil
		}
		time.Sleep(200 * time.Millisecond)
	}
	return nil, errors.New("some writes never reached the output")
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// live measures a pipeline that has caught up: idle, and under steady writes.
func (b *bench) live(ctx context.Context) error {
	const span = 20 * time.Second
	d := b.dataset("live", 50_000, standardSize)
	if _, err := d.insert(ctx); err != nil {
		return err
	}
	p, err := b.startOurs(work{dataset: d, name: "Live", messages: d.documents, output: "arrivals"})
	if err != nil {
		return err
	}
	defer p.Kill()
	before, err := p.await()
	if err != nil {
		return err
	}
	time.Sleep(span)
	after, err := p.now()
	if err != nil {
		return err
	}
	idle := 100 * float64(after.CPU-before.CPU) / float64(after.Elapsed-before.Elapsed)

	writing, cancel := context.WithTimeout(ctx, span)
	defer cancel()
	committed, err := d.traffic(ctx, 1, writing.Done())
	if err != nil {
		return err
	}
	delays, err := p.delays(committed)
	if err != nil {
		return err
	}
	table("Caught up", "Measured", "Target")
	row("Writes a second", fmt.Sprintf("%.0f", float64(len(committed))/span.Seconds()), "")
	row("Commit to output, median", milliseconds(percentile(delays, 50)), "")
	row("Commit to output, 99th percentile", b.judge(percentile(delays, 99) < 20*time.Millisecond, "Latency", milliseconds(percentile(delays, 99))), "20 ms")
	row("CPU when idle", b.judge(idle < 1, "Idle CPU", fmt.Sprintf("%.2f%% of a core", idle)), "1%")
	return nil
}

// interleaved measures a copy that takes turns with steady writes. The copy
// that it is compared with runs under the same writes, which need the server
// too, but emits none of them.
func (b *bench) interleaved(ctx context.Context) error {
	d := b.dataset("interleaved", 1_000_000, standardSize)
	if _, err := d.insert(ctx); err != nil {
		return err
	}
	quiet, err := b.race(ctx, work{dataset: d, name: "Quiet", messages: d.documents, output: "arrivals"}, toTheEnd(b.startOurs))
	if err != nil {
		return err
	}
	var delays []time.Duration
	revision := 1
	underWrites := func(order string) contender {
		return func(ctx context.Context, w work) (report, error) {
			w.fields = "snapshot_order: " + order
			r, written, took, err := b.copyUnderWrites(ctx, w, revision, order == "interleaved")
			revision, delays = revision+written+1000, append(delays, took...)
			return r, err
		}
	}
	busy, err := b.race(ctx, work{dataset: d, name: "Busy", messages: d.documents, output: "arrivals"}, underWrites("before_stream"), underWrites("interleaved"))
	if err != nil {
		return err
	}
	taken, err := b.coresOfTraffic(ctx, d, revision)
	if err != nil {
		return err
	}
	share := func(of result) string {
		return b.judge(busy[1].rate >= 0.7*of.rate, "Interleaved copy, share of "+thousands(of.rate), fmt.Sprintf("%.0f%%", 100*busy[1].rate/of.rate))
	}
	table("Copy of 1,000,000 documents", "Measured", "Target")
	row("Interleaved, under 1,000 writes a second", thousands(busy[1].rate), "")
	row("Share of the speed of `before_stream` under the same writes ("+thousands(busy[0].rate)+")", share(busy[0]), "70%")
	row("Share of the speed on a quiet server ("+thousands(quiet[0].rate)+")", share(quiet[0]), "70%")
	row("Commit to output, 99th percentile", b.judge(percentile(delays, 99) < 2*time.Second, "Latency during a copy", milliseconds(percentile(delays, 99))), "2 s")
	row("Cores that the writes take with no pipeline running", fmt.Sprintf("%.1f", taken), "")
	return nil
}

// coresOfTraffic measures what the writer and the server use by themselves.
func (b *bench) coresOfTraffic(ctx context.Context, d *dataset, first int) (float64, error) {
	const span = 10 * time.Second
	writing, cancel := context.WithTimeout(ctx, span)
	defer cancel()
	before := cpuTime(os.Getpid(), b.serverPID())
	_, err := d.traffic(ctx, first, writing.Done())
	return cores(cpuTime(os.Getpid(), b.serverPID())-before, span), err
}

func (b *bench) copyUnderWrites(ctx context.Context, w work, first int, timed bool) (r report, written int, delays []time.Duration, err error) {
	p, err := b.startOurs(w)
	if err != nil {
		return r, 0, nil, err
	}
	defer p.Kill()
	// A write from before the pipeline's start would be a read, not a change.
	for r.Messages == 0 && err == nil {
		time.Sleep(10 * time.Millisecond)
		r, err = p.now()
	}
	if err != nil {
		return r, 0, nil, err
	}
	copied := make(chan struct{})
	var committed map[int64]time.Time
	var writer errgroup.Group
	writer.Go(func() (err error) {
		committed, err = w.traffic(ctx, first, copied)
		return err
	})
	r, err = p.await()
	close(copied)
	if err = errors.Join(err, writer.Wait()); err == nil && timed {
		delays, err = p.delays(committed)
	}
	r.Messages -= int64(len(r.Arrivals))
	return r, len(committed), delays, err
}
