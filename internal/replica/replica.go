// Package replica is what the replica outputs and the verify command share: a
// destination as a set of rows by document key, and how a batch of messages
// becomes writes to it.
package replica

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Time is a cluster time: its seconds in the high 32 bits, and its counter in the low.
type Time uint64

// AnyTime is later than every cluster time.
const AnyTime Time = math.MaxUint64

// TimeOf converts a cluster time.
func TimeOf(t cdc.Time) Time { return Time(t.T)<<32 | Time(t.I) }

// Row is a document under its document_key. Body is nil if there is none.
type Row struct {
	Key  string
	Body []byte
}

// Change sets a row, or deletes it if Body is nil.
type Change struct {
	Row
	Time Time
	// Over lets the change replace a row that is later than Time, up to this time.
	Over Time
	// New says that it is an insert or part of a first copy, whose row exists only after a replay.
	New bool
}

// replaces holds for equal times, which a transaction's changes have, and a
// read and the changes after it may.
func (c *Change) replaces(row Time) bool { return row <= max(c.Time, c.Over) }

// Stored describes the destination's row for a key.
type Stored struct {
	Exists, Equal bool
	// Time is zero where the destination keeps none.
	Time Time
}

// Table is a table in its schema, or a collection in its database.
type Table struct{ Parent, Name string }

func (t Table) String() string { return t.Parent + "." + t.Name }

// ErrNotInserted says that an Insert has stored some of its rows or none, and that they need a Write.
var ErrNotInserted = errors.New("the rows cannot be inserted")

// Destination is a server that holds a replica. It is safe for concurrent use.
// To its readers, a table that does not exist is empty.
type Destination interface {
	Connect(ctx context.Context) error
	Close(ctx context.Context) error
	// Write applies changes of distinct keys, and returns an error or nil for each.
	Write(ctx context.Context, table Table, changes []Change) []error
	// Insert is a faster Write of changes that are New. It replaces no row.
	Insert(ctx context.Context, table Table, changes []Change) error
	// Compare describes the stored row for the key of each of rows, which are from source.
	Compare(ctx context.Context, table Table, source *cdc.Collection, rows []Row) ([]Stored, error)
	// Keys passes every stored key to use, in pages.
	Keys(ctx context.Context, table Table, source *cdc.Collection, use func([]string) error) error
	// StoredKey returns the form in which Keys lists a key. It is its own stored form.
	StoredKey(key string) string
}

// Kind is one of the replica outputs.
type Kind struct {
	Name string
	Spec func() *service.ConfigSpec
	// ParentField and NameField are the fields that name a Table.
	ParentField, NameField string
	// Encodings are the values of json_marshal_mode that it takes, the best first.
	Encodings []string
	// New uses no network.
	New func(*service.ParsedConfig) (Destination, error)
}

// Naming gives each message its table.
type Naming struct {
	parent, name *service.InterpolatedString
	// ByCollection says that the table depends on the source's names alone.
	ByCollection bool
}

var (
	interpolation = regexp.MustCompile(`(?s)\$\{!.*?\}`)
	sourceName    = regexp.MustCompile(`@(database|collection)\b|meta(data)?\("(database|collection)"\)`)
	messagePart   = regexp.MustCompile(`@|\bthis\b|\b(meta|metadata|json|content|now|timestamp_\w+|uuid_\w+|random_int|counter|count|batch_\w+)\(`)
)

// Naming reads the fields that name a table.
func (k Kind) Naming(conf *service.ParsedConfig) (Naming, error) {
	parent, parentErr := conf.FieldInterpolatedString(k.ParentField)
	name, nameErr := conf.FieldInterpolatedString(k.NameField)
	n := Naming{parent: parent, name: name, ByCollection: true}
	for _, field := range []string{k.ParentField, k.NameField} {
		text, _ := conf.FieldString(field) // its error is one of the two above
		for _, expression := range interpolation.FindAllString(text, -1) {
			if messagePart.MatchString(sourceName.ReplaceAllString(expression, "")) {
				n.ByCollection = false
			}
		}
	}
	return n, errors.Join(parentErr, nameErr)
}

// Of returns the table of a collection's messages. It needs ByCollection.
func (n Naming) Of(ns cdc.Namespace) (Table, error) {
	msg := service.NewMessage(nil)
	msg.MetaSetMut("database", ns.Database)
	msg.MetaSetMut("collection", ns.Collection)
	return n.ofMessage(msg)
}

func (n Naming) ofMessage(msg *service.Message) (Table, error) {
	parent, parentErr := n.parent.TryString(msg)
	name, nameErr := n.name.TryString(msg)
	if err := errors.Join(parentErr, nameErr); err != nil {
		return Table{}, fmt.Errorf("cannot work out where it belongs: %w", err)
	}
	if parent == "" || name == "" {
		return Table{}, fmt.Errorf("its place, %q.%q, has an empty name", parent, name)
	}
	return Table{parent, name}, nil
}
