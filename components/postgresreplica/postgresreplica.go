// Package postgresreplica registers the postgres_replica output.
package postgresreplica

import "github.com/mongocdc/mongocdc/internal/replica/postgres"

func init() { postgres.Kind().Register() }
