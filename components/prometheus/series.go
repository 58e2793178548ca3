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
	byShape sync.Map // shape to anyVector
}

type shape struct{ name, kindAndLabels string }

type anyVector interface {
	prometheus.Collector
	DeletePartialMatch(prometheus.Labels) int
}

// drop deletes the series that have all the labels, of each metric whose name has the prefix.
func (v *vectors) drop(prefix string, labels prometheus.Labels) {
	for key, vec := range v.byShape.Range {
		if strings.HasPrefix(key.(shape).name, prefix) {
			vec.(anyVector).DeletePartialMatch(labels)
		}
	}
}

func (*vectors) Describe(chan<- *prometheus.Desc) {}

func (v *vectors) Collect(metrics chan<- prometheus.Metric) {
	for _, vec := range v.byShape.Range {
		vec.(anyVector).Collect(metrics)
	}
}

type vector[M any] interface {
	anyVector
	GetMetricWithLabelValues(...string) (M, error)
}

// register stores the vector fresh, unless one of its shape is there already. The
// result finds a series by its label values, and gives nil for one that Prometheus
// refuses: a metric must not stop the pipeline.
func register[M any](e *exporter, name string, labels []string, fresh vector[M]) func(values []string) M {
	kept, _ := e.vectors.byShape.LoadOrStore(shape{name, fmt.Sprintf("%T %q", fresh, labels)}, fresh)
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

// collectionsGauge is series.Collections, whose 0 drops the series of a collection.
type collectionsGauge struct {
	gauge
	drop func()
}

func (g collectionsGauge) Set(value int64) {
	if value == 0 {
		g.drop()
	} else {
		g.gauge.Set(value)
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
