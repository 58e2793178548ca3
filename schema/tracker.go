// Package schema describes each collection's documents as a Benthos common
// schema, from its validator and from the documents themselves.
//
// A schema only widens: what fitted it once fits it ever after. Its types are
// those of the plain JSON mode, and its size is bounded whatever the documents.
// Callers remove excluded fields from a document before it is observed.
package schema

import (
	"bytes"
	"reflect"
	"sync"

	common "github.com/redpanda-data/benthos/v4/public/schema"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
)

// Tracker is the schema of one collection. It is safe for concurrent use.
type Tracker struct {
	namespace cdc.Namespace
	set       *Set

	mu      sync.Mutex
	root    *shape // of no kind while the schema is unknown
	encoded []byte // root's stored form, or nil if not made since it changed
	stale   bool   // root has changed since common and value were made
	common  common.Common
	value   any

	// The arguments of the last Declare, which callers repeat freely.
	validator bson.Raw
	excluded  *exclude.Paths
}

// Declare widens the schema by what the $jsonSchema parts of a collection's
// validator say, and removes the excluded paths from it. The validator may be
// nil. Only the first word on an object can require a field: once documents
// have been described without it, that would narrow the schema.
func (t *Tracker) Declare(validator bson.Raw, excluded *exclude.Paths) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if excluded == t.excluded && bytes.Equal(validator, t.validator) {
		return
	}
	t.validator, t.excluded = bytes.Clone(validator), excluded

	before := t.encode()
	if declared := declareValidator(validator); declared != nil {
		t.root.join(declared)
	}
	t.root.prune(excluded.Root())
	t.root.bound()
	if !bytes.Equal(before, t.root.appendTo(nil)) {
		t.changed()
	}
}

// Observe widens the schema until doc fits. A document that already fits costs
// no allocation. Malformed BSON is observed up to its fault.
func (t *Tracker) Observe(doc bson.Raw) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for {
		var w walk
		w.value(t.root, bson.TypeEmbeddedDocument, doc)
		if w.widened {
			t.root.bound()
			t.changed()
		}
		if !w.full() {
			return
		}
	}
}

// Value returns the schema as common.Common.ToAny gives it, or nil while it is
// unknown. The value is shared until the schema widens, and must not be changed.
func (t *Tracker) Value() any {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stale && t.root.kinds != 0 {
		t.stale = false
		// A shape also records things that its description leaves out.
		if described := t.root.describe(t.namespace.Collection); !reflect.DeepEqual(described, t.common) {
			t.common, t.value = described, described.ToAny()
		}
	}
	return t.value
}

func (t *Tracker) changed() {
	t.stale, t.encoded = true, nil
	t.set.changed.Store(t.namespace, true)
}

func (t *Tracker) encode() []byte {
	if t.encoded == nil {
		t.encoded = t.root.appendTo(nil)
	}
	return t.encoded
}

// stored returns the schema's stored form, or nil while it is unknown.
func (t *Tracker) stored() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.root.kinds == 0 {
		return nil
	}
	return t.encode()
}
