package redpanda

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"
)

// stallInterval is how long a write waits before the log says why, and how often it repeats that.
const stallInterval = 10 * time.Second

// reporter is franz-go's logger. The client retries most failures without end
// and without a warning, so reporter keeps the latest to explain a slow write.
type reporter struct {
	log    *service.Logger
	stalls *service.MetricCounter

	mu       sync.Mutex
	cause    string
	causedAt time.Time
	warnedAt time.Time
}

func newReporter(log *service.Logger, metrics *service.Metrics) *reporter {
	r := &reporter{log: log, stalls: metrics.NewCounter("redpanda_write_stalls_total")}
	r.stalls.Incr(0) // so that the first stall is an increase
	return r
}

// Level is debug, because only there does franz-go name a retriable error in a
// produce response. It logs by the request, never by the record.
func (*reporter) Level() kgo.LogLevel { return kgo.LogLevelDebug }

func (r *reporter) Log(level kgo.LogLevel, msg string, keyvals ...any) {
	if level <= kgo.LogLevelWarn {
		r.log.With(keyvals...).Warn(msg)
	}
	for i := 1; i < len(keyvals); i += 2 {
		switch value := keyvals[i].(type) {
		case error:
			r.note(fmt.Sprintf("%s: %v", msg, value))
		case string:
			// Such as orders[0{retrying@-1,5(NOT_ENOUGH_REPLICAS: ...)}].
			if strings.Contains(value, "{retrying@") {
				r.note("the broker answered " + value)
			}
		}
	}
}

func (r *reporter) note(cause string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cause, r.causedAt = cause, time.Now()
}

// watch warns of a write to topic for as long as stop is not called.
func (r *reporter) watch(topic string) (stop func()) {
	start, done := time.Now(), make(chan struct{})
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(stallInterval):
				r.warn(topic, start)
			}
		}
	})
	return func() {
		close(done)
		watcher.Wait()
	}
}

// warn speaks once in stallInterval for all the writes that wait.
func (r *reporter) warn(topic string, start time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.warnedAt) < stallInterval {
		return
	}
	r.warnedAt = time.Now()
	r.stalls.Incr(1)
	cause := "no broker has answered"
	if r.causedAt.After(start) {
		cause = r.cause
	}
	r.log.Warnf("A write to topic %s has waited for %v, and is still being tried: %s", topic, time.Since(start).Round(time.Second), cause)
}
