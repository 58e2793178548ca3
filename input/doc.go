// Package input registers the mongodb_cdc input with Benthos. A custom
// distribution needs this one blank import, which registers nothing else:
//
//	import _ "github.com/mongocdc/mongocdc/input"
//
// It is the adapter between Benthos and the engine, which makes every decision:
// one loop passes events in and carries commands out.
package input
