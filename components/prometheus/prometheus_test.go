package prometheus

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// scrape builds an exporter, lets record use it, and returns its page.
func scrape(t *testing.T, yaml string, record func(*exporter)) string {
	conf, err := spec().ParseYAML(yaml, nil)
	require.NoError(t, err)
	e, err := newExporter(conf, service.MockResources().Logger())
	require.NoError(t, err)
	record(e)
	page := httptest.NewRecorder()
	e.HandlerFunc()(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(t, http.StatusOK, page.Code)
	return page.Body.String()
}

func TestEveryKindIsExported(t *testing.T) {
	page := scrape(t, "{}", func(e *exporter) {
		e.NewCounterCtor("sent", "topic")("a").Incr(2)
		e.NewCounterCtor("sent", "topic")("a").Incr(3)
		e.NewCounterCtor("sent", "topic", "stream")("a", "s").Incr(1)
		e.NewGaugeCtor("lag")().(gauge).SetFloat64(0.25)
		e.NewTimerCtor("took_ns")().Timing(1500)
	})
	for _, line := range []string{`sent{topic="a"} 5`, `sent{stream="s",topic="a"} 1`, "lag 0.25", `took_ns{quantile="0.5"} 1500`} {
		assert.Contains(t, page, "\n"+line+"\n")
	}
	assert.NotRegexp(t, "go_goroutines|process_", page)
}

func TestOptions(t *testing.T) {
	page := scrape(t, "{use_histogram_timing: true, add_go_metrics: true, add_process_metrics: true}", func(e *exporter) {
		e.NewTimerCtor("took")().Timing(int64(200 * time.Millisecond))
	})
	for _, want := range []string{`took_bucket{le="0.1"} 0`, `took_bucket{le="0.25"} 1`, "go_goroutines", "process_cpu_seconds_total"} {
		assert.Contains(t, page, want)
	}
}

func TestBucketsAndQuantiles(t *testing.T) {
	record := func(e *exporter) { e.NewTimerCtor("took")().Timing(int64(2 * time.Second)) }
	assert.Contains(t, scrape(t, "{use_histogram_timing: true, histogram_buckets: [1.5, 3]}", record),
		"histogram\n"+`took_bucket{le="1.5"} 0`+"\n"+`took_bucket{le="3"} 1`+"\n"+`took_bucket{le="+Inf"} 1`)
	assert.Contains(t, scrape(t, "summary_quantiles_objectives: [{quantile: 0.75, error: 0.01}]", record),
		"summary\n"+`took{quantile="0.75"} 2e+09`+"\ntook_sum")
}

func TestFaultyMetricsHideNoOthers(t *testing.T) {
	page := scrape(t, "{}", func(e *exporter) {
		sent := e.NewCounterCtor("sent", "collection")
		sent("a\xff").Incr(1)
		sent("a\xff").Incr(-1)
		sent("too", "many").Incr(1)
		e.NewGaugeCtor("", "__reserved")("x").Set(1)
		e.NewGaugeCtor("twice")().Set(1)
		e.NewCounterCtor("twice")().Incr(1)
		e.NewTimerCtor("took", "quantile")("x").Timing(1)
	})
	assert.Contains(t, page, `took_count{quantile_="x"} 1`)
	assert.Contains(t, page, "sent{collection=\"a\uFFFD\"} 1\n")
}
