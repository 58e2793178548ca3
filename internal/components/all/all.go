// Package all registers the components that the ready-made distribution adds
// to the input. They share their names with those of Redpanda Connect, so
// nothing that a custom distribution imports may import them.
package all

import (
	// Benthos's own components.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"

	// Ours.
	_ "github.com/mongocdc/mongocdc/internal/components/audit"
	_ "github.com/mongocdc/mongocdc/internal/components/mongocache"
	_ "github.com/mongocdc/mongocdc/internal/components/outbox"
	_ "github.com/mongocdc/mongocdc/internal/components/prometheus"
	_ "github.com/mongocdc/mongocdc/internal/components/redis"
	_ "github.com/mongocdc/mongocdc/internal/components/redpanda"
)
