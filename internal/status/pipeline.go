package status

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

const inputName = "mongodb_cdc"

// pipeline is the components of a configuration, wherever they are nested.
type pipeline []*service.WalkedComponent

func readPipeline(conf *service.ParsedConfig) (p pipeline, err error) {
	tree, err := conf.FieldAny()
	if err != nil {
		return nil, err
	}
	walker := service.GlobalEnvironment().FullConfigSchema("", "").NewStreamConfigWalker()
	err = walker.WalkComponentsAny(tree, func(component *service.WalkedComponent) error {
		p = append(p, component)
		if component.Name == inputName {
			return service.ErrSkipComponents
		}
		return nil
	})
	slices.SortFunc(p, func(a, b *service.WalkedComponent) int { return strings.Compare(a.Path, b.Path) })
	return p, err
}

func (p pipeline) inputs() pipeline {
	return slices.DeleteFunc(slices.Clone(p), func(c *service.WalkedComponent) bool { return c.Name != inputName })
}

// cache returns nil if no cache has the label.
func (p pipeline) cache(label string) *service.WalkedComponent {
	for _, c := range p {
		if c.ComponentType == "cache" && c.Label == label {
			return c
		}
	}
	return nil
}

// decode reads a component's fields into target, without building it. It prefers
// the text, in which a name such as 007 is not yet a number. That cannot stand
// alone if it refers to an anchor elsewhere in the file.
func decode(component *service.WalkedComponent, target any) error {
	var members map[string]yaml.Node
	if yaml.Unmarshal([]byte(component.ConfigYAML()), &members) != nil {
		value, err := component.ConfigAny()
		var resolved yaml.Node
		if err = errors.Join(err, resolved.Encode(value)); err == nil {
			err = resolved.Decode(&members)
		}
		if err != nil {
			return fmt.Errorf("cannot read the fields of %s: %w", component.Path, err)
		}
	}
	fields, named := members[component.Name]
	if !named {
		fields = members["plugin"] // beside "type: name"
	}
	return fields.Decode(target)
}

// parse reads a component's fields as its constructor would get them.
func parse(component *service.WalkedComponent, spec *service.ConfigSpec) (*service.ParsedConfig, error) {
	var fields yaml.Node
	if err := decode(component, &fields); err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(&fields)
	if err != nil {
		return nil, err
	}
	return spec.ParseYAML(string(text), nil)
}
