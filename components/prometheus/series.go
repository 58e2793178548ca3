package prometheus

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// vectors holds every metric vector. It describes none, which makes it an
// unchecked collector: Benthos uses one name with several sets of labels, and
// the registry refuses that of a checked one.
type vectors struct {
	byShape sync.Map // type, name and labels to prometheus.Collector
}

func (*vectors) Describe(chan<- *prometheus.Desc) {}

func (v *vectors) Collect(metrics chan<- prometheus.Metric) {
	for _, vec := range v.byShape.Range {
		vec.(prometheus.Collector).Collect(metrics)
	}
}

type vector[M any] interface {
	prometheus.Collector
	GetMetricWithLabelValues(...string) (M, error)
}

// series keeps fresh, unless there is a vector of its shape already, and returns
// a way to find a series by label values. That gives nil for one that Prometheus
// refuses: a metric must not stop the pipeline.
func series[M any](e *exporter, name string, labels []string, fresh vector[M]) func(values []string) M {
	kept, _ := e.vectors.byShape.LoadOrStore(fmt.Sprintf("%T %q %q", fresh, name, labels), fresh)
	vec := kept.(vector[M])
	var report sync.Once
	return func(values []string) M {
		metric, err := vec.GetMetricWithLabelValues(values...)
		if err != nil { // perhaps for bytes that are not UTF-8
			values = slices.Clone(values)
			for i := range values {
				values[i] = strings.ToValidUTF8(values[i], "\uFFFD")
			}
			metric, err = vec.GetMetricWithLabelValues(values...)
		}
		if err != nil {
			report.Do(func() { e.log.Errorf("Metric %s is not exported: %v", name, err) })
		}
		return metric
	}
}

type counter struct{ metric prometheus.Counter }

func (c counter) Incr(by int64) { c.IncrFloat64(float64(by)) }

func (c counter) IncrFloat64(by float64) {
	if c.metric != nil && by >= 0 { // a decrease panics
		c.metric.Add(by)
	}
}

type gauge struct{ metric prometheus.Gauge }

func (g gauge) Set(value int64) { g.SetFloat64(float64(value)) }

func (g gauge) SetFloat64(value float64) {
	if g.metric != nil {
		g.metric.Set(value)
	}
}

type timer struct {
	metric prometheus.Observer
	unit   time.Duration
}

func (t timer) Timing(nanoseconds int64) {
	if t.metric != nil {
		t.metric.Observe(float64(nanoseconds) / float64(t.unit))
	}
}
