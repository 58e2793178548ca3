package input

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/config"
	"github.com/mongocdc/mongocdc/schema"
)

// schemaBytes is the most that all the schemas take in a checkpoint, before base64.
const schemaBytes = 128 << 10

// keeper writes the delivered state to the store whenever it has moved.
type keeper struct {
	conf     *config.Config
	log      *service.Logger
	metrics  *metrics
	store    *checkpoint.Store
	delivery *delivery
	schemas  *schema.Set

	mu sync.Mutex
	// saved is the version of the delivered state that the store has.
	saved uint64
}

func (k *keeper) run(ctx context.Context) {
	// With no interval every move is stored at once, and the tick only retries.
	tick := time.NewTicker(cmp.Or(k.conf.Checkpoint.Interval, time.Second))
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-k.delivery.storeNow:
		case <-ctx.Done():
			return
		}
		if err := k.flush(ctx); err != nil && ctx.Err() == nil {
			k.metrics.errors.Incr(1, errorCheckpoint)
			k.log.Errorf("%v; messages still flow, and a restart would repeat them", err)
		}
	}
}

func (k *keeper) flush(ctx context.Context) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	state, version := k.delivery.delivered(k.saved)
	if state == nil {
		return nil
	}
	// The schemas may be ahead of the state, which is safe: they only widen.
	if err := k.store.Save(ctx, state, k.schemas.Encode(schemaBytes)); err != nil {
		return err
	}
	k.saved = version
	k.metrics.lastCheckpoint.Set(time.Now().Unix())
	return nil
}

func (k *keeper) everSaved() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.saved > 0
}
