// Package prometheus registers the prometheus metrics exporter. Benthos serves
// it at /metrics of its HTTP server.
package prometheus

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/series"
)

const help = "A metric of the pipeline."

type exporter struct {
	config
	registry *prometheus.Registry
	vectors  *vectors
	log      *service.Logger
}

func newExporter(conf *service.ParsedConfig, log *service.Logger) (*exporter, error) {
	c, err := parse(conf)
	if err != nil {
		return nil, err
	}
	e := &exporter{config: c, registry: prometheus.NewRegistry(), vectors: &vectors{}, log: log}
	e.registry.MustRegister(e.vectors)
	if c.process {
		e.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	if c.runtime {
		e.registry.MustRegister(collectors.NewGoCollector())
	}
	return e, nil
}

func (e *exporter) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	with := register(e, name, labels, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels))
	return func(values ...string) service.MetricsExporterCounter { return counter{with(values)} }
}

func (e *exporter) NewGaugeCtor(name string, labels ...string) service.MetricsExporterGaugeCtor {
	with := register(e, name, labels, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels))
	// A metrics mapping may have put a prefix of its own before each name.
	added, countsCollections := strings.CutSuffix(name, series.Collections)
	if !countsCollections {
		return func(values ...string) service.MetricsExporterGauge { return gauge{with(values)} }
	}
	return func(values ...string) service.MetricsExporterGauge {
		own := prometheus.Labels{}
		for i := range min(len(labels), len(values)) {
			own[labels[i]] = values[i]
		}
		return collectionsGauge{gauge{with(values)}, func() { e.vectors.drop(added+series.Prefix, own) }}
	}
}

func (e *exporter) NewTimerCtor(name string, labels ...string) service.MetricsExporterTimerCtor {
	labels = slices.Clone(labels)
	for i, label := range labels {
		if label == "quantile" || label == "le" { // the library's own: it panics on them
			labels[i] += "_"
		}
	}
	var vec vector[prometheus.Observer]
	unit := time.Nanosecond
	if e.histograms {
		vec, unit = prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: e.buckets}, labels), time.Second
	} else {
		vec = prometheus.NewSummaryVec(prometheus.SummaryOpts{Name: name, Help: help, Objectives: e.quantiles}, labels)
	}
	with := register(e, name, labels, vec)
	return func(values ...string) service.MetricsExporterTimer { return timer{with(values), unit} }
}

// HandlerFunc is how Benthos finds the endpoint. One faulty metric does not hide the others.
func (e *exporter) HandlerFunc() http.HandlerFunc {
	return promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError, ErrorLog: errorLog{e.log}}).ServeHTTP
}

func (e *exporter) Close(context.Context) error { return nil }

type errorLog struct{ log *service.Logger }

func (l errorLog) Println(v ...any) { l.log.Errorf("%v", v) }
