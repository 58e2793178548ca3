// Package mongoreplica registers the mongodb_replica output.
package mongoreplica

import "github.com/mongocdc/mongocdc/internal/replica/mongodest"

func init() { mongodest.Kind().Register() }
