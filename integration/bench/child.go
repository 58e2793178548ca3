package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"runtime/pprof"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	_ "github.com/mongocdc/mongocdc/components/all"
	_ "github.com/mongocdc/mongocdc/input"
)

// childVariable makes this program the distribution plus the benchmark's own
// components. Its value is an orders value in JSON.
const childVariable = "MONGOCDC_BENCH_CHILD"

// orders tell a child when to report by itself. It also reports for each line
// on its standard input.
type orders struct {
	Messages int64
	Profile  string
}

// report is a child's figures so far.
type report struct {
	Messages     int64
	Elapsed, CPU time.Duration
	PeakMB       float64
	// Arrivals maps a document's revision to when the arrivals output got it.
	Arrivals map[int64]time.Time
}

func (r report) rate() float64 { return float64(r.Messages) / r.Elapsed.Seconds() }

// stopwatch is a metrics exporter that counts what the output has sent.
type stopwatch struct {
	orders
	began time.Time
	sent  atomic.Int64

	mu       sync.Mutex
	arrivals map[int64]time.Time
}

func runChild() {
	w := &stopwatch{arrivals: map[int64]time.Time{}}
	must(json.Unmarshal([]byte(os.Getenv(childVariable)), &w.orders))
	registerTextbook()
	registerOutputs(w)
	service.MustRegisterMetricsExporter("stopwatch", service.NewConfigSpec(), func(*service.ParsedConfig, *service.Logger) (service.MetricsExporter, error) {
		if w.Profile != "" {
			file, err := os.Create(w.Profile)
			must(err)
			must(pprof.StartCPUProfile(file))
		}
		// Benthos builds its metrics first, so this includes connecting.
		w.began = time.Now()
		go func() {
			for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
				w.report()
			}
		}()
		return w, nil
	})
	service.RunCLI(context.Background())
}

func must(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

var peakLine = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMB returns the most resident memory that a process has had.
func peakMB(pid int) float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	must(err)
	peak, err := strconv.ParseFloat(string(peakLine.FindSubmatch(status)[1]), 64)
	must(err)
	return peak * 1024 / 1e6
}

func (w *stopwatch) report() {
	w.mu.Lock()
	defer w.mu.Unlock()
	r := report{Messages: w.sent.Load(), Elapsed: time.Since(w.began), Arrivals: w.arrivals}
	var usage syscall.Rusage
	must(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	r.CPU = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	// The peak that getrusage gives includes the parent's, from before exec.
	r.PeakMB = peakMB(os.Getpid())
	pprof.StopCPUProfile()
	must(json.NewEncoder(os.Stdout).Encode(r))
}

func (w *stopwatch) Incr(count int64) {
	if sent := w.sent.Add(count); sent >= w.Messages && sent-count < w.Messages {
		w.report()
	}
}

type ignored struct{}

func (ignored) Incr(int64)   {}
func (ignored) Timing(int64) {}
func (ignored) Set(int64)    {}

func (w *stopwatch) NewCounterCtor(name string, _ ...string) service.MetricsExporterCounterCtor {
	return func(...string) service.MetricsExporterCounter {
		if name == "output_sent" {
			return w
		}
		return ignored{}
	}
}

func (*stopwatch) NewTimerCtor(string, ...string) service.MetricsExporterTimerCtor {
	return func(...string) service.MetricsExporterTimer { return ignored{} }
}

func (*stopwatch) NewGaugeCtor(string, ...string) service.MetricsExporterGaugeCtor {
	return func(...string) service.MetricsExporterGauge { return ignored{} }
}

func (*stopwatch) Close(context.Context) error { return nil }
