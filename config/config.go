// Package config declares the fields of the mongodb_cdc input and turns them
// into a checked, typed value. What can only be checked against a server is
// left to the packages that connect to one.
package config

import (
	"maps"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/connection"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// DocumentMode says what the body of a message holds.
type DocumentMode string

// The values of document_mode.
const (
	UpdateLookup  DocumentMode = "update_lookup"
	Images        DocumentMode = "pre_and_post_images"
	PartialUpdate DocumentMode = "partial_update"
	ChangeEvent   DocumentMode = "change_event"
)

// FullDocument says where the document of an update comes from.
type FullDocument string

// The values of full_document.
const (
	NoDocument    FullDocument = "default"
	LookedUp      FullDocument = "update_lookup"
	WhenAvailable FullDocument = "when_available"
	Required      FullDocument = "required"
)

// UsesImages reports whether documents come from pre- and post-images.
func (f FullDocument) UsesImages() bool { return f == WhenAvailable || f == Required }

// Ordering says how the changes of one document are kept in order.
type Ordering string

// The values of ordering.
const (
	OrderByDocument Ordering = "document"
	OrderStrictly   Ordering = "strict"
	OrderNone       Ordering = "none"
)

// SnapshotOrder says how the first copy shares the output with the stream.
type SnapshotOrder string

// The values of snapshot_order.
const (
	BeforeStream SnapshotOrder = "before_stream"
	Interleaved  SnapshotOrder = "interleaved"
)

// Config is the checked configuration of one input.
type Config struct {
	Connection connection.Config
	Scope      Scope
	Checkpoint Checkpoint
	Snapshot   Snapshot
	Gap        Gap

	ReadBatchSize int
	ReadMaxWait   time.Duration
	StartAt       time.Time // zero means now

	DocumentMode DocumentMode
	// FullDocument is set in every document mode, to what that mode implies.
	FullDocument  FullDocument
	JSONMode      extjson.Mode
	ControlEvents bool

	Ordering    Ordering
	BufferBytes int
	ReplayNacks bool

	// excluded holds, under each name, its own paths and those of "*".
	excluded perCollection[*exclude.Paths]
}

// Excluded returns the paths kept out of the messages of a collection that has
// gone by all these names. For one name it returns the same value each time.
func (c *Config) Excluded(names ...string) *exclude.Paths {
	var all *exclude.Paths
	for _, name := range names {
		all = all.Union(c.excluded.of(name))
	}
	return all
}

// ExcludedCollections returns the sorted names that have paths of their own.
func (c *Config) ExcludedCollections() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.excluded)), func(name string) bool { return name == anyCollection })
}

// Conceal returns an error that is fit to be shown: one that quotes no excluded
// value. Every error from a read of documents must pass through it.
func (c *Config) Conceal(err error) error {
	if len(c.excluded) == 0 {
		return err
	}
	return exclude.Conceal(err)
}

// Checkpoint says where and when the checkpoint is written.
type Checkpoint struct {
	Cache        string
	Key          string
	Interval     time.Duration
	Limit        int
	WriteTimeout time.Duration
}

// Snapshot says which copies are made, and how.
type Snapshot struct {
	Enabled     bool
	Parallelism int
	AutoBucket  bool
	Order       SnapshotOrder
	Backfills   []Backfill
}

// Backfill is a copy that the user asked for by id.
type Backfill struct {
	ID         string
	Collection string
	Filter     bson.Raw // nil copies every document
}

// Gap says what follows when the position has left the oplog.
type Gap struct {
	// Repair takes precedence over Reset. With neither, the input fails.
	Repair bool
	Reset  bool
	Margin time.Duration
	// KnownKeys opens a new listing of the destination's keys. It may be nil.
	KnownKeys func() (*service.OwnedInput, error)

	changedAt perCollection[string]
}

// ChangedAt returns a collection's changed-at field, or "".
func (g Gap) ChangedAt(collection string) string { return g.changedAt.of(collection) }

const anyCollection = "*"

// perCollection is a setting by collection name, with a fallback under "*".
type perCollection[T any] map[string]T

func (m perCollection[T]) of(collection string) T {
	if v, ok := m[collection]; ok {
		return v
	}
	return m[anyCollection]
}
