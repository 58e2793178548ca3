// Package schema describes each collection's documents as a Benthos common
// schema, from its validator and from the documents themselves.
//
// A schema only widens: what fitted it once fits it ever after. Its types are
// those of the plain JSON mode, and its size is bounded whatever the documents.
// Callers remove excluded fields from a document before it is observed.
package schema

import (
	"bytes"
	"iter"
	"reflect"
	"slices"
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
	encoded []byte // the stored form, or nil if not made since it changed
	stale   bool   // root has changed since common and current were made
	common  common.Common
	current *cdc.Schema
	lineage uint64

	// declared is the last Declaration, which callers repeat freely.
	declared Declaration
	// sampled is when the latest copy began that has been sampled.
	sampled cdc.Time
}

// Declaration is what is known of a collection without its documents. Any part may be nil.
type Declaration struct {
	Validator bson.Raw
	// ShardKey is stored with the schema, since an allow-list keeps it.
	ShardKey []string
	Excluded *exclude.Paths
	Maps     *Maps
}

// Declare widens the schema by what the $jsonSchema parts of a collection's
// validator say, and removes the excluded paths from it. A field becomes required only
// in an object that has no description yet: later, that would narrow the schema.
func (t *Tracker) Declare(d Declaration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.declare(d)
}

func (t *Tracker) declare(d Declaration) {
	if last := t.declared; d.Excluded == last.Excluded && d.Maps == last.Maps && bytes.Equal(d.Validator, last.Validator) && slices.Equal(d.ShardKey, last.ShardKey) {
		return
	}
	before := t.encode()
	t.root.exclude(d.Excluded)
	if !bytes.Equal(before, t.marshal()) {
		t.lineage = t.set.lineages.Add(1)
	}

	t.declared = d
	t.declared.Validator = bytes.Clone(d.Validator)
	if promised := declareValidator(d.Validator); promised != nil {
		promised.exclude(d.Excluded)
		t.root.join(promised)
	}
	t.settle()
	if !bytes.Equal(before, t.marshal()) {
		t.changed()
	}
}

// settle applies map_fields and the limits after a widening.
func (t *Tracker) settle() {
	t.declared.Maps.applyTo(t.root)
	t.root.bound()
}

// Observe widens the schema until doc fits. A document that already fits costs
// no allocation. Malformed BSON is observed up to its fault.
func (t *Tracker) Observe(doc bson.Raw) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.observe(doc)
}

func (t *Tracker) observe(doc bson.Raw) {
	for {
		var w walk
		w.value(t.root, bson.TypeEmbeddedDocument, doc)
		if w.widened {
			t.settle()
			t.changed()
		}
		if !w.full() {
			return
		}
	}
}

// Sample observes the documents that stand for a copy, and then makes maps of the
// sub-documents that look keyed by data. It does so once for each copy, which it
// knows by the time at which it began.
func (t *Tracker) Sample(began cdc.Time, docs iter.Seq[bson.Raw]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !began.After(t.sampled) {
		return
	}
	t.sampled = began
	for doc := range docs {
		t.observe(doc)
	}
	before := t.encode()
	t.root.findMaps()
	t.settle()
	if !bytes.Equal(before, t.marshal()) {
		t.changed()
	}
}

// Current returns the schema, or nil while it is unknown. It returns the same
// pointer until the schema changes.
func (t *Tracker) Current() *cdc.Schema {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.stale || t.root.kinds == 0 {
		return t.current
	}
	t.stale = false
	// A shape also records things that its description leaves out.
	if described := t.root.describeCollection(t.namespace.Collection); !reflect.DeepEqual(described, t.common) {
		next := &cdc.Schema{Value: described.ToAny(), Lineage: t.lineage}
		if t.current != nil {
			next.Version = t.current.Version + 1
		}
		t.common, t.current = described, next
	}
	return t.current
}

// Value returns the schema as common.Common.ToAny gives it, or nil while it is
// unknown. The value is shared until the schema widens, and must not be changed.
func (t *Tracker) Value() any {
	if current := t.Current(); current != nil {
		return current.Value
	}
	return nil
}

func (t *Tracker) changed() {
	t.stale, t.encoded = true, nil
	t.set.changed.Store(t.namespace, true)
}

func (t *Tracker) encode() []byte {
	if t.encoded == nil {
		t.encoded = t.marshal()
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
