// Package input registers the mongodb_cdc input with Benthos. A custom
// distribution needs this one blank import, which registers nothing else:
//
//	import _ "github.com/mongocdc/mongocdc/input"
//
// It owns the lifecycle, the order in which changes and copies are emitted,
// and their delivery. Reading, encoding and the stored format belong to the
// packages it imports.
package input
