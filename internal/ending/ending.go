// Package ending carries the result of each input that has a stop_when to the
// command line. Benthos exits with 0 however an input has ended.
package ending

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Results holds the inputs whose result is not whole. It is shared through the
// resources of a pipeline.
type Results struct {
	mu      sync.Mutex
	watched bool
	partial []*error
}

type key struct{}

// Of returns the results of the pipeline that the resources belong to.
func Of(resources *service.Resources) *Results {
	results, _ := resources.GetOrSetGeneric(key{}, new(Results))
	return results.(*Results)
}

// Begin adds an input, whose result is partial until end is called with nil.
func (r *Results) Begin(input string) (end func(cause error)) {
	explain := func(cause error) error { return fmt.Errorf("the result of %s is partial: %w", input, cause) }
	result := new(explain(errors.New("it was stopped before stop_when was met; the next run goes on from its checkpoint")))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.partial = append(r.partial, result)
	return func(cause error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if cause != nil {
			*result = explain(cause)
			return
		}
		r.partial = slices.DeleteFunc(r.partial, func(other *error) bool { return other == result })
	}
}

// Watch says that Err will decide the exit status.
func (r *Results) Watch() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watched = true
}

// Watched reports whether Watch has been called.
func (r *Results) Watched() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.watched
}

// Err says why each partial result is so.
func (r *Results) Err() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, result := range r.partial {
		err = errors.Join(err, *result)
	}
	return err
}
