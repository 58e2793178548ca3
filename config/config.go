// Package config declares the fields of the mongodb_cdc input and turns them
// into a checked, typed value. What can only be checked against a server is
// left to the packages that connect to one.
package config

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/mongodb"
	"github.com/mongocdc/mongocdc/internal/render"
)

// Config is the checked configuration of one input, as the options of each
// package that it sets.
type Config struct {
	Source     mongodb.Options
	Engine     engine.Options
	Render     render.Options
	Checkpoint Checkpoint

	// AutoBucket has ranges cut with $bucketAuto alone.
	AutoBucket bool
	// KnownKeys opens a new listing of the destination's keys. It may be nil.
	KnownKeys func() (*service.OwnedInput, error)
	// Requests may be nil.
	Requests *Requests
}
