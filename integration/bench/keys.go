package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Small documents make the most of what a key costs.
const keyedSize = 200

// driverID is the i-th ObjectId of eight clients that make 100 a second between
// them. Those of idOf would compress far better than real ones.
func driverID(i int) (id bson.ObjectID) {
	// The documents that traffic updates.
	if i < 25_000 {
		return idOf(i)
	}
	client := rand.NewPCG(3, uint64(i)).Uint64() % 8
	binary.BigEndian.PutUint32(id[:], uint32(1_700_000_000+i/100))
	// The counter skips, as it does when a client writes to other collections too.
	process := rand.NewPCG(4, client).Uint64()
	binary.BigEndian.PutUint64(id[4:], process&^0xffffff|(process+uint64(i))&0xffffff)
	return id
}

func (b *bench) keyed(name string, documents int) *dataset {
	d := b.dataset(name, documents, keyedSize)
	d.document = func(i, size int) bson.D {
		doc := order(i, size)
		doc[0].Value = driverID(i)
		return doc
	}
	return d
}

func deleteKeyed(i int) mongo.WriteModel {
	return mongo.NewDeleteOneModel().SetFilter(bson.D{{Key: "_id", Value: driverID(i)}})
}

// rememberedKeys measures what remembered keys cost, and how fast they are swept.
func (b *bench) rememberedKeys(ctx context.Context) error {
	const noise = 0.1
	all, tenth := b.keyed("keys", b.keys), b.keyed("tenth", b.keys/10)
	for _, d := range []*dataset{all, tenth} {
		if _, err := d.insert(ctx); err != nil {
			return err
		}
	}
	ours := toTheEnd(b.startOurs)
	copies, err := b.inTurn(ctx,
		entrant{ours, work{dataset: all, name: "On", messages: all.documents}},
		entrant{ours, work{dataset: all, name: "Off", messages: all.documents, fields: "remembered_keys: 0"}},
		entrant{ours, work{dataset: tenth, name: "On", messages: tenth.documents}})
	if err != nil {
		return err
	}
	on, off, small := copies[0], copies[1], copies[2]
	table(fmt.Sprintf("%d remembered keys", b.keys), "Measured", "Target")
	row("Copy, as a share of one with `remembered_keys: 0` ("+thousands(off.rate)+")", b.judge(on.rate >= 0.9*off.rate, "Copy with remembered keys", fmt.Sprintf("%.0f%%", 100*on.rate/off.rate)), "90%")
	row("µs of CPU a document, pipeline + server, with and without", cpuEach(on)+", "+cpuEach(off), "")
	row("Peak memory of the copy", b.judge(on.peakMB <= small.peakMB*(1+noise), "Memory of a copy at ten times the keys", megabytes(on.peakMB)), megabytes(small.peakMB)+", as at a tenth of the keys")

	few, err := b.copyAndSweep(ctx, tenth, func(*pipeline) error { return nil })
	if err != nil {
		return err
	}
	many, err := b.copyAndSweep(ctx, all, func(p *pipeline) error { return b.sizeAndLatency(ctx, all, p) })
	if err != nil {
		return err
	}
	row("Sweep, thousands of keys a second", b.judge(many.rate >= 100_000, "Sweep", thousands(many.rate)), "100")
	row("µs of CPU a key swept, pipeline + server", cpuEach(many), "")
	row("Peak memory of the sweep", b.judge(many.peakMB <= few.peakMB*(1+noise), "Memory of a sweep at ten times the keys", megabytes(many.peakMB)), megabytes(few.peakMB)+", as at a tenth of the keys")
	return b.churn(ctx)
}

// keyBytes returns the size of the remembered keys in the pipeline's cache.
func (p *pipeline) keyBytes() (total int64, err error) {
	files, err := filepath.Glob(filepath.Join(p.dir, "*_keys*"))
	for _, file := range files {
		if info, err := os.Stat(file); err == nil {
			total += info.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
	}
	return total, err
}

func (b *bench) sizeAndLatency(ctx context.Context, d *dataset, p *pipeline) error {
	size, err := p.keyBytes()
	if err != nil {
		return err
	}
	each := float64(size) / float64(d.documents)
	row("Bytes a key in the cache", b.judge(each <= 8, "Bytes a key", fmt.Sprintf("%.1f", each)), "8")

	writing, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	committed, err := d.traffic(ctx, 1, writing.Done())
	if err != nil {
		return err
	}
	delays, err := p.delays(committed)
	if err != nil {
		return err
	}
	worst := percentile(delays, 99)
	row("Commit to output at 1,000 writes a second, 99th percentile", b.judge(worst < 20*time.Millisecond, "Latency with remembered keys", milliseconds(worst)), "20 ms")
	return nil
}

// copyAndSweep copies a dataset, calls copied, and has a new process find the
// deletes of one document in a thousand.
func (b *bench) copyAndSweep(ctx context.Context, d *dataset, copied func(*pipeline) error) (result, error) {
	p, err := b.startOurs(work{dataset: d, name: "Copy", messages: d.documents, output: "arrivals"})
	if err != nil {
		return result{}, err
	}
	defer p.Kill()
	if _, err := p.await(); err != nil {
		return result{}, err
	}
	if err := errors.Join(copied(p), p.Terminate(ctx)); err != nil {
		return result{}, err
	}
	var deleted []int
	for i := d.documents - 1; i >= 0; i -= 1000 {
		deleted = append(deleted, i)
	}
	if _, err := d.write(ctx, deleted, deleteKeyed); err != nil {
		return result{}, err
	}
	if err := skipToNow(ctx, d, p.dir); err != nil {
		return result{}, err
	}
	given := orders{Messages: int64(len(deleted))}
	if b.profile != "" {
		given.Profile = filepath.Join(b.profile, "sweep-"+d.db.Name()+".pprof")
	}
	before := cpuTime(b.serverPID())
	sweeper, err := launch(p.dir, given)
	if err != nil {
		return result{}, err
	}
	defer sweeper.Kill()
	r, err := sweeper.await()
	return result{float64(d.documents) / r.Elapsed.Seconds(), cores(r.CPU, r.Elapsed), cores(cpuTime(b.serverPID())-before, r.Elapsed), r.PeakMB}, err
}

// skipToNow leaves the checkpoint as a gap does once its copy is done, which
// spares rolling an oplog of many gigabytes.
func skipToNow(ctx context.Context, d *dataset, dir string) error {
	position, err := d.write(ctx, nil, nil)
	if err != nil {
		return err
	}
	store := checkpoint.NewStore(folder(dir), "mongodb_cdc_checkpoint")
	stored, err := store.Load(ctx)
	if err != nil {
		return err
	}
	stored.Apply(checkpoint.Jump{Position: cdc.Position(position)})
	ns := stored.Namespaces()[0]
	stored.Apply(checkpoint.SetSweep{Namespace: ns, Sweep: checkpoint.Sweep{Reason: cdc.Gap}})
	return store.Save(ctx, time.Now(), checkpoint.Update{Head: stored.Head, Collections: map[cdc.Namespace]*checkpoint.Collection{ns: new(stored.Collections[ns])}})
}

// folder is a pipeline's file cache.
type folder string

func (f folder) String() string { return string(f) }

func (f folder) Get(_ context.Context, key string) ([]byte, error) {
	value, err := os.ReadFile(filepath.Join(string(f), key))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, checkpoint.ErrNotFound
	}
	return value, err
}

func (f folder) Set(_ context.Context, key string, value []byte) error {
	return os.WriteFile(filepath.Join(string(f), key), value, 0o600)
}

func (f folder) Delete(_ context.Context, key string) error {
	return os.RemoveAll(filepath.Join(string(f), key))
}

// churn replaces the oldest documents of a collection with new ones, round after
// round. The size rises and falls with each listing, so its peaks are compared.
func (b *bench) churn(ctx context.Context) error {
	const rounds = 40
	d := b.keyed("churn", min(b.keys/4, 200_000))
	if _, err := d.insert(ctx); err != nil {
		return err
	}
	p, err := b.startOurs(work{dataset: d, name: "Churn", messages: d.documents})
	if err != nil {
		return err
	}
	defer p.Kill()
	r, err := p.await()
	if err != nil {
		return err
	}
	step := d.documents / 7
	var sizes []int64
	for round := range rounds {
		var writes []int
		for i := round * step; i < (round+1)*step; i++ {
			writes = append(writes, i, d.documents+i)
		}
		// A bulk of one kind is one command.
		slices.Sort(writes)
		_, err := d.write(ctx, writes, func(i int) mongo.WriteModel {
			if i < (round+1)*step {
				return deleteKeyed(i)
			}
			return mongo.NewInsertOneModel().SetDocument(d.document(i, d.size))
		})
		for want := int64(d.documents + 2*step*(round+1)); err == nil && r.Messages < want; r, err = p.now() {
			time.Sleep(20 * time.Millisecond)
		}
		if err != nil {
			return err
		}
		size, err := p.keyBytes()
		if err != nil {
			return err
		}
		sizes = append(sizes, size)
	}
	// A log that only grew would be 1.7 times as large.
	early, late := slices.Max(sizes[:rounds/2]), slices.Max(sizes[rounds/2:])
	row(fmt.Sprintf("Peak size of %d keys under inserts and deletes, in the second half of %d of each", d.documents, rounds*step),
		b.judge(float64(late) <= 1.4*float64(early), "Size under inserts and deletes", fmt.Sprintf("%d KB", late/1000)), fmt.Sprintf("about %d KB, as in the first", early/1000))
	return nil
}
