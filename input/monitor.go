package input

import (
	"context"
	"time"

	"github.com/mongocdc/mongocdc/internal/ordering"
)

// longestSilence is how long the input waits on acks before it says so.
const longestSilence = 5 * time.Second

// monitor keeps the gauges current, and logs the cause of each stall once.
func (d *delivery) monitor(ctx context.Context) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for logged := (time.Time{}); ; {
		d.mu.Lock()
		inFlight, size, asOf, since, cause := d.queue.InFlight(), d.size, d.asOf, d.silentSince, d.blockedBy()
		d.mu.Unlock()

		d.metrics.messagesInFlight.Set(int64(inFlight))
		d.metrics.bytesInFlight.Set(int64(size))
		d.metrics.lag.Set(max(0, int64(time.Since(asOf).Seconds())))
		if cause != "" && inFlight > 0 && since != logged && time.Since(since) >= longestSilence {
			logged = since
			d.log.Warnf("Nothing has been acknowledged for %v, and %s. If the output waits for a full batch, give its batching a period",
				time.Since(since).Round(time.Second), cause)
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
	}
}

// blockedBy names the limit that keeps more from being sent, if any. It needs mu.
func (d *delivery) blockedBy() string {
	switch {
	case d.wait == ordering.Barrier:
		return "a control event must be acknowledged alone, after all earlier messages"
	case d.wait == ordering.Full:
		return "checkpoint_limit allows no more messages in flight"
	case d.cramped:
		return "buffer_bytes allows no more data to be read"
	default:
		return ""
	}
}
