package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/urfave/cli/v2"

	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/internal/replica"
	"github.com/mongocdc/mongocdc/internal/replica/mongodest"
	"github.com/mongocdc/mongocdc/internal/replica/postgres"
)

// Replication is the inputs and the replica outputs of a configuration.
type Replication struct {
	Inputs  []ReplicaInput
	Outputs []ReplicaOutput
	// Processed says that processors may change messages on their way.
	Processed bool
	// Resources holds the caches.
	Resources *service.Resources
}

// ReplicaInput is a mongodb_cdc input.
type ReplicaInput struct {
	*config.Config
	// Encoding is its json_marshal_mode.
	Encoding string
}

// ReplicaOutput is an output that is not built.
type ReplicaOutput struct {
	replica.Kind
	Path   string
	Fields *service.ParsedConfig
}

// LoadReplication loads a configuration as run would, and lends it to use.
func LoadReplication(c *cli.Context, file string, use func(*Replication) error) error {
	var result error // load would wrap it as a fault of the config
	faults := load(c, file, passOn(c, flagEnvFile, flagResources, flagSet, flagTemplates), func(conf *service.ParsedConfig) error {
		p, err := readPipeline(conf)
		resources, resourcesErr := readResources(c)
		if err = errors.Join(err, resourcesErr, p.checkSyntax()); err != nil {
			return err
		}
		r, err := append(p, resources...).replication(conf.Resources())
		if err == nil {
			result = use(r)
		}
		return err
	})
	return errors.Join(append(faults, result)...)
}

// CheckReplicas refuses a replica output that could store the bodies of no input.
func CheckReplicas(conf *service.ParsedConfig) error {
	p, _ := readPipeline(conf) // Benthos names a component that it cannot build
	r, err := p.replication(conf.Resources())
	if err != nil {
		return nil // and one whose fields are wrong
	}
	if r.Processed {
		return nil
	}
	for _, out := range r.Outputs {
		var refusals []error
		for _, in := range r.Inputs {
			refusals = append(refusals, out.Takes(in.Render.Mode, in.Encoding))
		}
		if len(refusals) > 0 && !slices.Contains(refusals, nil) {
			return refusals[0]
		}
	}
	return nil
}

func (p pipeline) replication(res *service.Resources) (*Replication, error) {
	r := &Replication{Resources: res}
	for _, c := range p {
		r.Processed = r.Processed || c.ComponentType == "processor" && !strings.HasPrefix(c.Path, "processor_resources")
		for _, kind := range []replica.Kind{postgres.Kind(), mongodest.Kind()} {
			if c.Name != kind.Name {
				continue
			}
			fields, err := parse(c, kind.Spec())
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.Path, err)
			}
			r.Outputs = append(r.Outputs, ReplicaOutput{kind, c.Path, fields})
		}
	}
	for _, c := range p.inputs() {
		fields, err := parse(c, config.Spec())
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Path, err)
		}
		conf, confErr := config.Parse(fields)
		encoding, encodingErr := fields.FieldString("json_marshal_mode")
		whole, err := c.ConfigAny()
		if err = errors.Join(err, confErr, encodingErr); err != nil {
			return nil, fmt.Errorf("%s: %w", c.Path, err)
		}
		// readPipeline does not descend into an input.
		members, _ := whole.(map[string]any)
		processors, _ := members["processors"].([]any)
		r.Processed = r.Processed || len(processors) > 0
		r.Inputs = append(r.Inputs, ReplicaInput{conf, encoding})
	}
	return r, nil
}
