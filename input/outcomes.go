package input

import (
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// outcomes tells Benthos's goroutine whether the input is ready. An outcome is nil
// for a connection or a standby, and only the latest is kept.
type outcomes struct {
	log    *service.Logger
	mu     sync.Mutex
	latest chan error
}

// announce replaces the outcome that Benthos has not taken, as it does not while
// the output is blocked. An error is then logged here.
func (o *outcomes) announce(outcome error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	select {
	case missed := <-o.latest:
		if missed != nil {
			o.log.Errorf("Failed to connect to mongodb_cdc: %v", missed)
		}
	default:
	}
	o.latest <- outcome
}
