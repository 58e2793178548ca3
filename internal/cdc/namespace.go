// Package cdc holds the values that the engine, the checkpoint and the workers
// share: namespaces, positions, keys, changes and messages. It does no I/O.
package cdc

import (
	"cmp"
	"fmt"
	"strings"
)

// Namespace names a collection.
type Namespace struct {
	Database, Collection string
}

// String returns "database.collection", as MongoDB writes it.
func (n Namespace) String() string { return n.Database + "." + n.Collection }

// Compare orders namespaces by database and then by name.
func (n Namespace) Compare(other Namespace) int {
	return cmp.Or(strings.Compare(n.Database, other.Database), strings.Compare(n.Collection, other.Collection))
}

// MarshalText returns String.
func (n Namespace) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

// UnmarshalText cuts at the first dot, which no database name holds.
func (n *Namespace) UnmarshalText(text []byte) error {
	database, collection, _ := strings.Cut(string(text), ".")
	if database == "" || collection == "" {
		return fmt.Errorf("%q is not database.collection", text)
	}
	*n = Namespace{database, collection}
	return nil
}
