package replica

import (
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// Source is what one input of the pipeline captures.
type Source struct {
	Server connection.Config
	Scope  cdc.Scope
}

type sourcesKey struct{}

// SetSources tells the outputs of a process what its inputs capture. Call it before they start.
func SetSources(res *service.Resources, sources []Source) { res.SetGeneric(sourcesKey{}, sources) }

// Sources returns what SetSources was given.
func Sources(res *service.Resources) []Source {
	value, _ := res.GetGeneric(sourcesKey{})
	sources, _ := value.([]Source)
	return sources
}

// Takes refuses the settings of an input whose bodies the output cannot store.
func (k Kind) Takes(mode cdc.DocumentMode, encoding string) error {
	if mode != cdc.UpdateLookup && mode != cdc.Images {
		return fmt.Errorf("%s: %w", k.Name, notWhole(mode))
	}
	if !slices.Contains(k.Encodings, encoding) {
		return fmt.Errorf("%s cannot store the bodies of json_marshal_mode: %s: set json_marshal_mode to %s", k.Name, encoding, strings.Join(k.Encodings, " or "))
	}
	return nil
}
