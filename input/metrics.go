package input

import (
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/changestream"
	"github.com/mongocdc/mongocdc/internal/render"
)

// The kinds of mongodb_cdc_errors_total.
const (
	errorConnect      = "connect"
	errorRead         = "read"
	errorCopy         = "copy"
	errorLostPosition = "lost_position"
	errorCheckpoint   = "checkpoint"
	errorKnownKeys    = "known_keys"
	errorDropped      = "dropped"
	errorRejected     = "rejected"
)

type metrics struct {
	messages, gaps, errors               *service.MetricCounter
	lag, messagesInFlight, bytesInFlight *service.MetricGauge
	lastCheckpoint, copyDone, copyTotal  *service.MetricGauge
}

func newMetrics(m *service.Metrics) *metrics {
	all := &metrics{
		messages:         m.NewCounter("mongodb_cdc_messages_total", "collection", "operation"),
		gaps:             m.NewCounter("mongodb_cdc_gaps_total", "action"),
		errors:           m.NewCounter("mongodb_cdc_errors_total", "kind"),
		lag:              m.NewGauge("mongodb_cdc_lag_seconds"),
		messagesInFlight: m.NewGauge("mongodb_cdc_messages_in_flight"),
		bytesInFlight:    m.NewGauge("mongodb_cdc_bytes_in_flight"),
		lastCheckpoint:   m.NewGauge("mongodb_cdc_last_checkpoint_timestamp_seconds"),
		copyDone:         m.NewGauge("mongodb_cdc_snapshot_documents_done", "collection"),
		copyTotal:        m.NewGauge("mongodb_cdc_snapshot_documents_estimated", "collection"),
	}
	// An alert sees the first increase only of a series that was there before it.
	for _, kind := range []string{errorConnect, errorRead, errorCopy, errorLostPosition, errorCheckpoint, errorKnownKeys, errorDropped, errorRejected} {
		all.errors.Incr(0, kind)
	}
	all.gaps.Incr(0, "repair")
	all.gaps.Incr(0, "reset")
	return all
}

// countMessages counts by runs, since each increment looks its labels up.
func (m *metrics) countMessages(messages []render.Message) {
	first := 0
	for i := range messages {
		this := &messages[i]
		if next := i + 1; next == len(messages) || messages[next].Operation != this.Operation || messages[next].Collection != this.Collection {
			m.messages.Incr(int64(next-first), this.Collection, this.Operation)
			first = next
		}
	}
}

func (m *metrics) countError(kind string, err error) {
	if errors.As(err, new(*changestream.LostError)) {
		kind = errorLostPosition
	}
	m.errors.Incr(1, kind)
}
