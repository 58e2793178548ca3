package localserver

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
)

// DebeziumVersion is that of the MongoDB connector.
const DebeziumVersion = "3.6.1.Final"

var debeziumJars = jars{"debezium-" + DebeziumVersion, []string{"io.debezium:debezium-connector-mongodb:" + DebeziumVersion}}

// Connect is a standalone Kafka Connect worker that has Debezium's MongoDB connector.
type Connect struct{ *Server }

// StartConnect starts a worker with no connector. The properties are name=value
// lines of its configuration. The caller closes it.
func StartConnect(ctx context.Context, kafka *Kafka, properties ...string) (*Connect, error) {
	// Kafka's jars come first, and so hide the older ones that Debezium names.
	s, err := newJavaServer(ctx, kafkaJars, debeziumJars)
	if err != nil {
		return nil, err
	}
	// The heap and the collector are those of Kafka's connect-standalone.sh.
	s.args = append(s.args, "-Xms256M", "-Xmx2G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35", "-XX:MaxInlineLevel=15",
		"org.apache.kafka.connect.cli.ConnectStandalone", propertiesFile)
	c := &Connect{s}
	err = s.writeProperties([]string{
		"bootstrap.servers=" + kafka.Address(),
		"listeners=http://" + s.Address(),
		"offset.storage.file.filename=offsets",
		"plugin.discovery=service_load",
	}, properties)
	if err == nil {
		err = c.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return c, nil
}

// Start starts a stopped worker, and waits until it takes connectors.
func (c *Connect) Start(ctx context.Context) error {
	if err := c.Server.Start(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return retry(ctx, "waiting for Kafka Connect", func() error { return c.call(ctx, http.MethodGet, "/health", nil) })
}

// Offset is where a source connector resumes. Both members are in the connector's own terms.
type Offset struct {
	Partition map[string]any `json:"partition"`
	Offset    map[string]any `json:"offset"`
}

// AddConnector starts a connector, from the offsets if there are any.
func (c *Connect) AddConnector(ctx context.Context, name string, config map[string]string, offsets ...Offset) error {
	if err := c.call(ctx, http.MethodPost, "/connectors", map[string]any{"name": name, "config": config, "initial_state": "STOPPED"}); err != nil {
		return err
	}
	if len(offsets) > 0 {
		if err := c.call(ctx, http.MethodPatch, "/connectors/"+name+"/offsets", map[string]any{"offsets": offsets}); err != nil {
			return err
		}
	}
	return c.call(ctx, http.MethodPut, "/connectors/"+name+"/resume", nil)
}

// RemoveConnector stops a connector.
func (c *Connect) RemoveConnector(ctx context.Context, name string) error {
	return c.call(ctx, http.MethodDelete, "/connectors/"+name, nil)
}

// Explain adds the end of the worker's log to an error.
func (c *Connect) Explain(err error) error {
	return fmt.Errorf("%w\nKafka Connect's log ends with:\n%s", err, c.logTail())
}

func (c *Connect) call(ctx context.Context, method, path string, body map[string]any) error {
	var encoded bytes.Buffer
	if body != nil {
		if err := json.NewEncoder(&encoded).Encode(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+c.Address()+path, &encoded)
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return err
}
