package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/localserver"
)

// Observer sees a pipeline as its operator does: by its log and its HTTP API.
type Observer struct {
	t    testing.TB
	port *localserver.Port
	log  buffer
}

func newObserver(t testing.TB) *Observer {
	t.Helper()
	port, err := localserver.ReservePort()
	require.NoError(t, err)
	o := &Observer{t: t, port: port}
	t.Cleanup(func() {
		port.Release()
		if log := o.Logs(); t.Failed() {
			t.Logf("the pipeline's log ends with:\n%s", log[max(0, len(log)-8000):])
		}
	})
	return o
}

// Address returns the host:port of the HTTP API.
func (o *Observer) Address() string { return o.port.Address() }

// Logs returns the log so far, in logfmt, where a quote in a message is \".
// The binary's holds all of its standard output and standard error.
func (o *Observer) Logs() string { return o.log.String() }

// WaitLog returns the first line of the log that holds all the parts, once
// there is one.
func (o *Observer) WaitLog(parts ...string) string {
	o.t.Helper()
	var found string
	Eventually(o.t, func() error {
		for found = range strings.Lines(o.Logs()) {
			if containsAll(found, parts) {
				return nil
			}
		}
		return fmt.Errorf("no line of the log holds %q", parts)
	})
	return found
}

// Get returns the body at a path of the HTTP API. Any status but 200 is an error.
func (o *Observer) Get(path string) (string, error) {
	client := http.Client{Timeout: Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + o.Address() + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}

// Ready returns nil if /ready says that the input and output are connected.
func (o *Observer) Ready() error {
	_, err := o.Get("/ready")
	return err
}

// WaitReady waits until Ready returns nil.
func (o *Observer) WaitReady() {
	o.t.Helper()
	Eventually(o.t, o.Ready)
}

// Metric returns the sum of a counter's or gauge's series that have all the
// labels, each written as name="value". It needs the json_api exporter, which
// a Pipeline has.
func (o *Observer) Metric(name string, labels ...string) float64 {
	o.t.Helper()
	body, err := o.Get("/metrics")
	require.NoError(o.t, err)
	var all map[string]any
	require.NoError(o.t, json.Unmarshal([]byte(body), &all))
	var sum float64
	for series, value := range all {
		seriesName, seriesLabels, _ := strings.Cut(series, "{")
		if number, ok := value.(float64); ok && seriesName == name && containsAll(seriesLabels, labels) {
			sum += number
		}
	}
	return sum
}

func containsAll(text string, parts []string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// buffer is text that is read while it is written.
type buffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
