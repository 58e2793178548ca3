package config

import (
	"fmt"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/request"
)

// Requests is the child input that asks for copies.
type Requests struct {
	Open func() (*service.OwnedInput, error)
	// SetsStatus says that it is an http_server whose status follows the reply.
	SetsStatus bool
}

func jobFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewInputField("requests").
			Description("An input, run by the holder of the lease, whose messages ask for copies: `{\"action\": \"copy\", \"collection\": \"orders\"}`, with an optional `database` and `filter`. " +
				"Each is acknowledged once it is in the checkpoint. A bad one is logged and answered with its cause. " +
				fmt.Sprintf("A request may have %d KiB and its filter %d KiB, and %d may be pending.", request.MostBodyBytes>>10, request.MostFilterBytes>>10, engine.MostRequests)).
			Optional().Advanced(),
		service.NewStringAnnotatedEnumField("stop_when", map[string]string{
			string(engine.Never):    "Follow the stream until the pipeline is stopped.",
			string(engine.Copied):   "End once every copy is acknowledged.",
			string(engine.CaughtUp): "End once every change up to the start is acknowledged too.",
		}).
			Description("When the input ends by itself, with its checkpoint stored. `mongocdc` exits with 0 only then, and with 1 after a signal or with a partial result.").
			Default(string(engine.Never)),
	}
}

func (r *reader) requests(stopWhen engine.StopWhen) *Requests {
	if !r.Contains("requests") {
		return nil
	}
	if stopWhen == engine.Copied || stopWhen == engine.CaughtUp {
		r.refuse("stop_when", "cannot be set beside requests, since the input could end before it has read them; list the copies under backfills")
	}
	var child struct {
		Server struct {
			Response struct{ Status string } `yaml:"sync_response"`
		} `yaml:"http_server"`
	}
	var node yaml.Node
	if node.Encode(read(r, r.FieldAny, "requests")) == nil {
		_ = node.Decode(&child) // Benthos reports a malformed input
	}
	return &Requests{
		Open:       func() (*service.OwnedInput, error) { return r.FieldInput("requests") },
		SetsStatus: strings.Contains(child.Server.Response.Status, "${!"),
	}
}
