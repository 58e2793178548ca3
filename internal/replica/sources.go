package replica

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// Source is what one input captures.
type Source struct {
	Server connection.Config
	Scope  cdc.Scope
	Mode   cdc.DocumentMode
}

// sources is shared by all the streams of a process, since Benthos does not tell a component which is its own.
type sources struct {
	mu sync.Mutex
	// closedAt numbers the inputs that have closed, from 1, and has 0 for the others.
	closedAt map[*Source]int
	closed   int
}

type sourcesKey struct{}

func sourcesOf(res *service.Resources) *sources {
	all, _ := res.GetOrSetGeneric(sourcesKey{}, &sources{closedAt: map[*Source]int{}})
	return all.(*sources)
}

// AddSource tells the outputs of a process what an input captures. The input calls closed when it closes.
func AddSource(res *service.Resources, source Source) (closed func()) {
	all := sourcesOf(res)
	all.mu.Lock()
	defer all.mu.Unlock()
	all.closedAt[&source] = 0
	return func() {
		all.mu.Lock()
		defer all.mu.Unlock()
		all.closed++
		all.closedAt[&source] = all.closed
	}
}

// WatchSources returns a function that lists the inputs that have been open at
// any time since this call. A buffer may hold the messages of one that has closed.
func WatchSources(res *service.Resources) func() []*Source {
	all := sourcesOf(res)
	all.mu.Lock()
	defer all.mu.Unlock()
	before := all.closed
	return func() (list []*Source) {
		all.mu.Lock()
		defer all.mu.Unlock()
		for source, at := range all.closedAt {
			if at == 0 || at > before {
				list = append(list, source)
			}
		}
		return list
	}
}

func isWhole(mode cdc.DocumentMode) bool { return mode == cdc.UpdateLookup || mode == cdc.Images }

// Takes refuses the settings of an input whose bodies the output cannot store.
func (k Kind) Takes(mode cdc.DocumentMode, encoding string) error {
	if !isWhole(mode) {
		return fmt.Errorf("%s: %w", k.Name, notWhole(mode))
	}
	if !slices.Contains(k.Encodings, encoding) {
		return fmt.Errorf("%s cannot store the bodies of json_marshal_mode: %s: set json_marshal_mode to %s", k.Name, encoding, strings.Join(k.Encodings, " or "))
	}
	return nil
}
