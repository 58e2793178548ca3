// Package all registers everything that the mongocdc binary has: the mongodb_cdc
// input, each package of components, and Benthos's own components that need no
// other service.
//
// The redpanda output, the redis and mongodb caches and the prometheus exporter
// share their names with those of Redpanda Connect, and Benthos silently keeps
// whichever registers last. Beside Connect's, import the others one by one.
package all

import (
	// Benthos's own components.
	_ "github.com/redpanda-data/benthos/v4/public/components/io"
	_ "github.com/redpanda-data/benthos/v4/public/components/pure"

	// Ours.
	_ "github.com/mongocdc/mongocdc/components/audit"
	_ "github.com/mongocdc/mongocdc/components/mongocache"
	_ "github.com/mongocdc/mongocdc/components/mongoreplica"
	_ "github.com/mongocdc/mongocdc/components/outbox"
	_ "github.com/mongocdc/mongocdc/components/postgresreplica"
	_ "github.com/mongocdc/mongocdc/components/prometheus"
	_ "github.com/mongocdc/mongocdc/components/redis"
	_ "github.com/mongocdc/mongocdc/components/redpanda"
	_ "github.com/mongocdc/mongocdc/input"
)
