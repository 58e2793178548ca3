package input

import (
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/engine"
)

type metrics struct {
	collections                          *collectionMetrics
	gaps, errors                         *service.MetricCounter
	lag, messagesInFlight, bytesInFlight *service.MetricGauge
	lastCheckpoint                       *service.MetricGauge
	leaseHeld                            *service.MetricGauge
	// asOf is the time that lag counts from.
	asOf atomic.Pointer[time.Time]
}

func newMetrics(m *service.Metrics) *metrics {
	all := &metrics{
		collections:      newCollectionMetrics(m),
		gaps:             m.NewCounter("mongodb_cdc_gaps_total", "action"),
		errors:           m.NewCounter("mongodb_cdc_errors_total", "kind"),
		lag:              m.NewGauge("mongodb_cdc_lag_seconds"),
		messagesInFlight: m.NewGauge("mongodb_cdc_messages_in_flight"),
		bytesInFlight:    m.NewGauge("mongodb_cdc_bytes_in_flight"),
		lastCheckpoint:   m.NewGauge("mongodb_cdc_last_checkpoint_timestamp_seconds"),
		leaseHeld:        m.NewGauge("mongodb_cdc_lease_held"),
	}
	// An alert sees the first increase only of a series that was there before it.
	for _, kind := range engine.ErrorKinds() {
		all.errors.Incr(0, string(kind))
	}
	all.gaps.Incr(0, string(engine.Repair))
	all.gaps.Incr(0, string(engine.Reset))
	all.leaseHeld.Set(0)
	all.asOf.Store(new(time.Now()))
	return all
}

// showStandby shows no lag: that is the holder's to report.
func (m *metrics) showStandby() { m.show(engine.ShowHealth{}) }

// showIdle lets the lag grow while no engine runs, and no holder is known.
func (m *metrics) showIdle() { m.show(engine.ShowHealth{Lag: time.Since(*m.asOf.Load())}) }

// countMessages counts by runs, since each increment looks its labels up.
func (m *metrics) countMessages(messages []cdc.Message) {
	first := 0
	for i := range messages {
		this := &messages[i]
		if next := i + 1; next == len(messages) || messages[next].Operation != this.Operation || messages[next].Namespace != this.Namespace {
			m.collections.count(this.Namespace, this.Operation, next-first)
			first = next
		}
	}
}

func (m *metrics) show(command engine.Command) {
	switch c := command.(type) {
	case engine.CountError:
		m.errors.Incr(1, string(c.Kind))
	case engine.CountGap:
		m.gaps.Incr(1, string(c.Action))
	case engine.ShowProgress:
		m.collections.showProgress(c.Namespace, progress{c.Done, c.Estimated})
	case engine.ShowHealth:
		m.asOf.Store(new(time.Now().Add(-c.Lag)))
		m.lag.Set(int64(c.Lag.Seconds()))
		m.messagesInFlight.Set(int64(c.MessagesInFlight))
		m.bytesInFlight.Set(int64(c.BytesInFlight))
	}
}

func (m *metrics) forget(ns cdc.Namespace) { m.collections.forget(ns) }
