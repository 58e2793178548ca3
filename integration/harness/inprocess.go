package harness

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"

	_ "github.com/redpanda-data/benthos/v4/public/components/io"   // the file cache
	_ "github.com/redpanda-data/benthos/v4/public/components/pure" // the broker
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	_ "github.com/mongocdc/mongocdc/input" // what is under test
)

// Start runs the pipeline in this process, and waits until it is ready.
func (p *Pipeline) Start() {
	p.t.Helper()
	require.NoError(p.t, p.Launch())
	p.WaitReady()
}

// Launch is Start without the wait, for a pipeline that may never be ready. It
// returns the error of a configuration that fails its lint or is refused by a
// component. What goes wrong on connecting is in the log.
func (p *Pipeline) Launch() error {
	p.t.Helper()
	env := service.NewEnvironment()
	require.NoError(p.t, env.RegisterBatchOutput("harness_sink", service.NewConfigSpec(),
		func(*service.ParsedConfig, *service.Resources) (service.BatchOutput, service.BatchPolicy, int, error) {
			return sinkOutput{p.Sink}, service.BatchPolicy{}, p.MaxInFlight, nil
		}))
	api := &readyMux{ServeMux: http.NewServeMux(), built: make(chan struct{})}
	builder := env.NewStreamBuilder()
	builder.SetHTTPMux(api)
	builder.SetLogger(slog.New(slog.NewTextHandler(&p.log, nil)))
	if err := builder.SetYAML(p.config("harness_sink: {}", 1)); err != nil {
		return err
	}
	stream, err := builder.Build()
	if err != nil {
		return err
	}

	ctx, detach := context.WithCancel(context.Background())
	returned := make(chan error, 1)
	go func() { returned <- stream.Run(ctx) }()
	select {
	case err := <-returned:
		detach()
		return err
	case <-api.built:
	}

	// A child that is being started holds the last run's listener until its exec.
	var listener net.Listener
	Eventually(p.t, func() (err error) {
		listener, err = net.Listen("tcp", p.Address())
		return err
	})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: api}}
	p.run = stopFunc(func() error {
		defer server.Close()
		detach()
		if err := <-returned; !errors.Is(err, context.Canceled) {
			return err // the stream has ended, and stopped, by itself
		}
		return stream.StopWithin(p.ShutdownTimeout)
	})
	server.Start()
	return nil
}

type stopFunc func() error

func (f stopFunc) stop() error { return f() }

// readyMux tells when a stream has built its components, which is when it
// registers /ready.
type readyMux struct {
	*http.ServeMux
	built chan struct{}
}

func (m *readyMux) HandleFunc(pattern string, handler func(http.ResponseWriter, *http.Request)) {
	m.ServeMux.HandleFunc(pattern, handler)
	if pattern == "/ready" {
		close(m.built)
	}
}

var errRejected = errors.New("rejected by the sink")

// sinkOutput is a Sink as a Benthos output.
type sinkOutput struct{ sink *Sink }

func (sinkOutput) Connect(context.Context) error { return nil }

func (sinkOutput) Close(context.Context) error { return nil }

func (o sinkOutput) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	messages := make(Messages, len(batch))
	for i, m := range batch {
		body, err := m.AsBytes()
		if err != nil {
			return err
		}
		meta := map[string]any{}
		_ = m.MetaWalkMut(func(key string, value any) error { // fails only if this does
			meta[key] = value
			return nil
		})
		messages[i] = newMessage(body, meta)
	}
	verdict := o.sink.receive(ctx, messages)
	if verdict.all {
		return errRejected
	}
	if len(verdict.indexes) == 0 {
		return nil
	}
	failure := service.NewBatchError(batch, errRejected)
	for _, i := range verdict.indexes {
		failure = failure.Failed(i, errRejected)
	}
	return failure
}
