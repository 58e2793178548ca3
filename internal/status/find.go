package status

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/mongocdc/mongocdc/config"
)

const inputName = "mongodb_cdc"

// inspect reports on every mongodb_cdc input of a configuration, also inside
// brokers and input_resources.
func (r *report) inspect(ctx context.Context, pipeline *service.ParsedConfig, timeout time.Duration) {
	tree, err := pipeline.FieldAny()
	if err == nil {
		walker := service.GlobalEnvironment().FullConfigSchema("", "").NewStreamConfigWalker()
		err = walker.WalkComponentsAny(tree, func(component *service.WalkedComponent) error {
			if component.Name != inputName {
				return nil
			}
			in := &inputReport{Path: component.Path, Label: component.Label}
			r.Inputs = append(r.Inputs, in)
			if parsed, err := fieldsOf(component); !in.problem(err) {
				ctx, cancel := context.WithTimeout(ctx, timeout)
				defer cancel()
				in.inspect(ctx, parsed, pipeline.Resources())
			}
			return service.ErrSkipComponents
		})
	}
	if !r.problem(err) && len(r.Inputs) == 0 {
		r.problem(errors.New("the config has no " + inputName + " input of its own: name the file that defines one"))
	}
	slices.SortFunc(r.Inputs, func(a, b *inputReport) int { return strings.Compare(a.Path, b.Path) })
}

// fieldsOf parses a component's fields without building it. It prefers the text,
// in which a name such as 007 is not yet a number. That cannot stand alone
// if it refers to an anchor elsewhere in the file.
func fieldsOf(component *service.WalkedComponent) (*service.ParsedConfig, error) {
	var members map[string]yaml.Node
	if yaml.Unmarshal([]byte(component.ConfigYAML()), &members) != nil {
		value, err := component.ConfigAny()
		var resolved yaml.Node
		if err = errors.Join(err, resolved.Encode(value)); err == nil {
			err = resolved.Decode(&members)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot read the input's fields: %w", err)
		}
	}
	fields := members[inputName]
	text, err := yaml.Marshal(&fields)
	if err != nil {
		return nil, err
	}
	return config.Spec().ParseYAML(string(text), nil)
}
