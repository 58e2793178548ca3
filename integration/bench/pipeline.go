package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

// work is something to read: a dataset's documents, or a backlog of its changes.
type work struct {
	*dataset
	name string
	// position is where the backlog begins. Without one the documents are copied.
	position string
	messages int
	// fields are added to the input's, and output replaces drop.
	fields, output string
	// url replaces the server's own.
	url string
}

// works loads a dataset, and measures its snapshot and its two backlogs.
func (d *dataset) works(ctx context.Context, measure func(work) error) error {
	return worksOf(ctx, []*dataset{d}, func(works []work) error { return measure(works[0]) })
}

// worksOf is works for several datasets, in step.
func worksOf(ctx context.Context, datasets []*dataset, measure func([]work) error) error {
	var snapshots, inserts, updates []work
	for _, d := range datasets {
		position, err := d.insert(ctx)
		if err != nil {
			return err
		}
		snapshots = append(snapshots, work{dataset: d, name: "Snapshot", messages: d.documents})
		inserts = append(inserts, work{dataset: d, name: "Inserts", position: position, messages: d.documents})
	}
	if err := measure(snapshots); err != nil {
		return err
	}
	if err := measure(inserts); err != nil {
		return err
	}
	for _, d := range datasets {
		position, err := d.update(ctx)
		if err != nil {
			return err
		}
		updates = append(updates, work{dataset: d, name: "Updates", position: position, messages: d.documents})
	}
	return measure(updates)
}

// pipeline is a running child.
type pipeline struct {
	*localserver.Process
	dir     string
	ask     io.Writer
	reports *json.Decoder
}

// startOurs runs mongodb_cdc with default settings, apart from w.fields.
func (b *bench) startOurs(w work) (*pipeline, error) {
	return b.start(w, "ours", b.ourInput(w))
}

func (b *bench) ourInput(w work) string {
	return fmt.Sprintf("mongodb_cdc: {url: %q, database: %s, collections: [%s], checkpoint_cache: positions, stream_snapshot: %t, %s}",
		cmp.Or(w.url, b.server.URL()), w.db.Name(), strings.Join(w.names(), ", "), w.position == "", w.fields)
}

func (b *bench) startTextbook(w work) (*pipeline, error) {
	return b.start(w, "textbook", fmt.Sprintf("textbook: {url: %q, database: %s, collection: %s, position: %q}", b.server.URL(), w.db.Name(), w.collection(0).Name(), w.position))
}

func (b *bench) start(w work, name, input string) (*pipeline, error) {
	return b.startWithOutput(w, name, input, fmt.Sprintf("{%s: {}}", cmp.Or(w.output, "drop")))
}

func (b *bench) startWithOutput(w work, name, input, output string) (*pipeline, error) {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return nil, err
	}
	files := map[string]string{"pipeline.yaml": fmt.Sprintf(`
input: {%s}
output: %s
cache_resources: [{label: positions, file: {directory: .}}]
metrics: {stopwatch: {}}
http: {enabled: false}
logger: {level: ERROR, file: {path: /dev/stderr}}
`, input, output)}
	if w.position != "" {
		files["mongodb_cdc_checkpoint"] = fmt.Sprintf(`{"_data":%q}`, w.position)
	}
	for file, content := range files {
		if err := os.WriteFile(filepath.Join(dir, file), []byte(content), 0o600); err != nil {
			return nil, err
		}
	}
	given := orders{Messages: int64(w.messages)}
	if b.profile != "" {
		given.Profile = filepath.Join(b.profile, fmt.Sprintf("%s-%s-%s.pprof", name, w.db.Name(), w.name))
	}
	return launch(dir, given)
}

func launch(dir string, given orders) (*pipeline, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(given)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, "run", "pipeline.yaml")
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), childVariable+"="+string(encoded)), os.Stderr
	ask, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	// The child never ends by itself, so the pipe stays open until it is read.
	reports, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	process, err := localserver.StartProcess(cmd)
	return &pipeline{Process: process, dir: dir, ask: ask, reports: json.NewDecoder(reports)}, err
}

// await returns the next report.
func (p *pipeline) await() (r report, err error) {
	err = p.reports.Decode(&r)
	return r, err
}

// now asks for a report.
func (p *pipeline) now() (report, error) {
	if _, err := fmt.Fprintln(p.ask); err != nil {
		return report{}, err
	}
	return p.await()
}

// contender does some work once.
type contender func(context.Context, work) (report, error)

func toTheEnd(start func(work) (*pipeline, error)) contender {
	return func(_ context.Context, w work) (report, error) {
		p, err := start(w)
		if err != nil {
			return report{}, err
		}
		defer p.Kill()
		return p.await()
	}
}

// result is the medians of several runs, and their highest peak.
type result struct{ rate, cores, serverCores, peakMB float64 }

// entrant is a contender with its work.
type entrant struct {
	run  contender
	work work
}

// race has the contenders take turns at one work.
func (b *bench) race(ctx context.Context, w work, contenders ...contender) ([]result, error) {
	var entrants []entrant
	for _, run := range contenders {
		entrants = append(entrants, entrant{run, w})
	}
	return b.inTurn(ctx, entrants...)
}

// inTurn runs the entrants in turn, so that a noisy minute touches all alike.
func (b *bench) inTurn(ctx context.Context, entrants ...entrant) ([]result, error) {
	samples := make([]struct{ rate, cores, serverCores, peakMB []float64 }, len(entrants))
	for range b.runs {
		for i, e := range entrants {
			before := cpuTime(b.serverPID())
			r, err := e.run(ctx, e.work)
			if err != nil {
				return nil, err
			}
			s := &samples[i]
			s.rate, s.peakMB = append(s.rate, r.rate()), append(s.peakMB, r.PeakMB)
			s.cores = append(s.cores, cores(r.CPU, r.Elapsed))
			s.serverCores = append(s.serverCores, cores(cpuTime(b.serverPID())-before, r.Elapsed))
		}
	}
	var results []result
	for _, s := range samples {
		results = append(results, result{percentile(s.rate, 50), percentile(s.cores, 50), percentile(s.serverCores, 50), slices.Max(s.peakMB)})
	}
	return results, nil
}

func percentile[T cmp.Ordered](values []T, p int) T {
	return slices.Sorted(slices.Values(values))[len(values)*p/100]
}

func thousands(rate float64) string { return fmt.Sprintf("%.1f", rate/1000) }

func megabytes(mb float64) string { return fmt.Sprintf("%.0f MB", mb) }
