// Package prometheus registers the prometheus metrics exporter. Benthos serves
// it at /metrics of its HTTP server.
package prometheus

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	fieldHistograms     = "use_histogram_timing"
	fieldProcessMetrics = "add_process_metrics"
	fieldGoMetrics      = "add_go_metrics"

	help = "A metric of the pipeline."
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Summary("Serves metrics for Prometheus to scrape, at `/metrics` of the HTTP server.").
		Fields(
			service.NewBoolField(fieldHistograms).Description("Export timings as histograms in seconds, not as summaries in nanoseconds.").Default(false).Advanced(),
			service.NewBoolField(fieldProcessMetrics).Description("Also export the process's CPU, memory and file descriptors.").Default(false).Advanced(),
			service.NewBoolField(fieldGoMetrics).Description("Also export the Go runtime's metrics.").Default(false).Advanced(),
		)
}

func init() {
	service.MustRegisterMetricsExporter("prometheus", spec(), func(conf *service.ParsedConfig, log *service.Logger) (service.MetricsExporter, error) {
		return newExporter(conf, log)
	})
}

type exporter struct {
	registry   *prometheus.Registry
	vectors    *vectors
	histograms bool
	log        *service.Logger
}

func newExporter(conf *service.ParsedConfig, log *service.Logger) (*exporter, error) {
	histograms, histogramsErr := conf.FieldBool(fieldHistograms)
	process, processErr := conf.FieldBool(fieldProcessMetrics)
	runtime, runtimeErr := conf.FieldBool(fieldGoMetrics)
	if err := errors.Join(histogramsErr, processErr, runtimeErr); err != nil {
		return nil, err
	}
	e := &exporter{registry: prometheus.NewRegistry(), vectors: &vectors{}, histograms: histograms, log: log}
	e.registry.MustRegister(e.vectors)
	if process {
		e.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	if runtime {
		e.registry.MustRegister(collectors.NewGoCollector())
	}
	return e, nil
}

func (e *exporter) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	with := series(e, name, labels, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels))
	return func(values ...string) service.MetricsExporterCounter { return counter{with(values)} }
}

func (e *exporter) NewGaugeCtor(name string, labels ...string) service.MetricsExporterGaugeCtor {
	with := series(e, name, labels, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels))
	return func(values ...string) service.MetricsExporterGauge { return gauge{with(values)} }
}

func (e *exporter) NewTimerCtor(name string, labels ...string) service.MetricsExporterTimerCtor {
	labels = slices.Clone(labels)
	for i, label := range labels {
		if label == "quantile" || label == "le" { // the library's own: it panics on them
			labels[i] += "_"
		}
	}
	var vec prometheus.ObserverVec
	unit := time.Nanosecond
	if e.histograms {
		vec, unit = prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help}, labels), time.Second
	} else {
		quantiles := map[float64]float64{0.5: 0.05, 0.9: 0.01, 0.99: 0.001}
		vec = prometheus.NewSummaryVec(prometheus.SummaryOpts{Name: name, Help: help, Objectives: quantiles}, labels)
	}
	with := series(e, name, labels, vec)
	return func(values ...string) service.MetricsExporterTimer { return timer{with(values), unit} }
}

// HandlerFunc is how Benthos finds the endpoint. One faulty metric does not hide the others.
func (e *exporter) HandlerFunc() http.HandlerFunc {
	return promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, ErrorLog: errorLog{e.log}}).ServeHTTP
}

func (e *exporter) Close(context.Context) error { return nil }

type errorLog struct{ log *service.Logger }

func (l errorLog) Println(v ...any) { l.log.Errorf("%v", v) }
