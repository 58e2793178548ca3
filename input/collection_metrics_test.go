package input

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	_ "github.com/mongocdc/mongocdc/components/prometheus"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// exported gives the metrics of two components of a running pipeline, and its exporter's page.
func exported(t *testing.T, exporter string) (first, second *collectionMetrics, page func() string) {
	env, built := service.NewEnvironment(), make(chan *collectionMetrics, 2)
	require.NoError(t, env.RegisterBatchInput("measured", service.NewConfigSpec(), func(_ *service.ParsedConfig, res *service.Resources) (service.BatchInput, error) {
		built <- newCollectionMetrics(res.Metrics())
		return idleInput{}, nil
	}))
	builder, mux := env.NewStreamBuilder(), http.NewServeMux()
	builder.SetHTTPMux(mux)
	require.NoError(t, builder.SetYAML(`{input: {broker: {inputs: [{measured: {}}, {measured: {}}]}}, output: {drop: {}}, logger: {level: none}, metrics: {`+exporter+`: {}}}`))
	stream, err := builder.Build()
	require.NoError(t, err)
	stopped := make(chan error)
	go func() { stopped <- stream.Run(context.Background()) }()
	t.Cleanup(func() {
		assert.Eventually(t, func() bool { return stream.StopWithin(time.Minute) == nil }, time.Minute, time.Millisecond)
		assert.NoError(t, <-stopped)
	})
	return <-built, <-built, func() string {
		page := httptest.NewRecorder()
		mux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
		return page.Body.String()
	}
}

type idleInput struct{}

func (idleInput) Connect(context.Context) error { return nil }
func (idleInput) Close(context.Context) error   { return nil }

func (idleInput) ReadBatch(ctx context.Context) (service.MessageBatch, service.AckFunc, error) {
	<-ctx.Done()
	return nil, nil, ctx.Err()
}

func TestCollectionsOfOneNameAddUpAndTheirSeriesGoWithTheLast(t *testing.T) {
	c, otherInput, page := exported(t, "prometheus")
	eu, us := cdc.Namespace{Database: "eu", Collection: "orders"}, cdc.Namespace{Database: "us", Collection: "orders"}
	expect := func(values ...any) {
		t.Helper()
		for i, name := range []string{"collections", "snapshot_documents_done", "snapshot_documents_estimated", "messages_total"} {
			assert.Regexp(t, fmt.Sprintf(`(?m)^mongodb_cdc_%s\{collection="orders".*\} %v$`, name, values[i]), page())
		}
	}
	c.showProgress(eu, progress{1, 10})
	c.showProgress(us, progress{20, 200})
	c.showProgress(eu, progress{5, 10})
	c.count(eu, "read", 5)
	c.count(us, "read", 20)
	expect(2, 25, 210, 25)
	c.forget(eu)
	c.forget(eu)
	expect(1, 20, 200, 25)

	otherInput.count(us, "read", 7)
	c.forget(us)
	assert.Equal(t, 2, strings.Count(page(), `collection="orders"`), "only the other input's counter and gauge are left")
	c.showProgress(eu, progress{3, 4})
	expect(1, 3, 4, 7)
}

func TestLabelsAreBoundedForAnExporterThatDropsNothing(t *testing.T) {
	c, _, page := exported(t, "json_api")
	for i := range 10_000 {
		ns := cdc.Namespace{Database: fmt.Sprint("d", i%1000), Collection: fmt.Sprint("c", i)}
		c.count(ns, "insert", 1)
		c.count(cdc.Namespace{Database: ns.Database}, "drop_database", 1)
		c.forget(ns)
	}
	assert.Equal(t, maxLabels+1, strings.Count(page(), `operation=\"insert\"`))
	assert.Regexp(t, `messages_total\{collection=\\"\$other\\"[^}]*\}":9000\b`, page())
	assert.Empty(t, c.members)
}
