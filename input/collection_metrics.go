package input

import (
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/series"
)

const (
	// maxLabels is how many names get a collection label of their own. A name that
	// has gone still counts, because most exporters keep a series for good.
	maxLabels = 1000
	// otherLabel stands for the rest. No collection's name holds a $.
	otherLabel = "$other"
)

// collectionMetrics are the metrics with a collection label. The label is the name
// alone, so collections of several databases share one, and their values add up.
type collectionMetrics struct {
	messages                 *service.MetricCounter
	sharing, done, estimated *service.MetricGauge

	// mu is for the encoder, which counts beside the loop.
	mu      sync.Mutex
	labels  map[string]*label // by value: at most maxLabels, and otherLabel
	members map[cdc.Namespace]*member
}

type progress struct{ done, estimated int64 }

// label holds the sums over its members.
type label struct {
	value   string
	members int64
	progress
}

// member is a collection that has been counted or copied, and not forgotten.
type member struct {
	label *label
	progress
}

func newCollectionMetrics(m *service.Metrics) *collectionMetrics {
	return &collectionMetrics{
		messages:  m.NewCounter(series.Prefix+"messages_total", "collection", "operation"),
		done:      m.NewGauge(series.Prefix+"snapshot_documents_done", "collection"),
		estimated: m.NewGauge(series.Prefix+"snapshot_documents_estimated", "collection"),
		sharing:   m.NewGauge(series.Collections, "collection"),
		labels:    map[string]*label{otherLabel: {value: otherLabel}},
		members:   map[cdc.Namespace]*member{},
	}
}

func (c *collectionMetrics) count(ns cdc.Namespace, operation string, messages int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	value := ""
	if ns.Collection != "" { // a gap or a dropped database has none, and is never forgotten
		value = c.member(ns).label.value
	}
	c.messages.Incr(int64(messages), value, operation)
}

func (c *collectionMetrics) showProgress(ns cdc.Namespace, now progress) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.setProgress(c.member(ns), now)
}

// forget takes a collection out of its label's gauges. The series go with the last.
func (c *collectionMetrics) forget(ns cdc.Namespace) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.members[ns]
	if m == nil {
		return
	}
	delete(c.members, ns)
	if m.progress != (progress{}) {
		c.setProgress(m, progress{})
	}
	m.label.members--
	c.sharing.Set(m.label.members, m.label.value)
}

func (c *collectionMetrics) setProgress(m *member, now progress) {
	l := m.label
	l.done += now.done - m.done
	l.estimated += now.estimated - m.estimated
	m.progress = now
	c.done.Set(l.done, l.value)
	c.estimated.Set(l.estimated, l.value)
}

func (c *collectionMetrics) member(ns cdc.Namespace) *member {
	m := c.members[ns]
	if m == nil {
		m = &member{label: c.labelOf(ns.Collection)}
		c.members[ns] = m
		m.label.members++
		c.sharing.Set(m.label.members, m.label.value)
	}
	return m
}

func (c *collectionMetrics) labelOf(name string) *label {
	if c.labels[name] == nil {
		if len(c.labels) > maxLabels {
			return c.labels[otherLabel]
		}
		c.labels[name] = &label{value: name}
	}
	return c.labels[name]
}
