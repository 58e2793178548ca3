package cdc

import "slices"

// Alias says that a collection has, or once had, a name for which fields are
// excluded. Those stay excluded under any later name. The JSON names are the
// checkpoint's.
type Alias struct {
	Name string `json:"name"`
	// Namespace is where the collection is, as far as the stream has told. It is
	// zero if that was lost in a gap, or the collection was dropped.
	Namespace Namespace `json:"at,omitzero"`
	// UUID finds the collection where a copy meets it before the stream does.
	UUID UUID `json:"uuid"`
	// Since is a cluster time by which the collection was at Namespace.
	Since Time `json:"since"`
	// Dropped marks a collection that only a restore can bring back.
	Dropped bool `json:"dropped,omitempty"`
}

// Aliases is a list that is never changed in place.
type Aliases []Alias

// Names returns the names whose exclusions apply to a collection: its own, and
// then those that it once had.
func (all Aliases) Names(ns Namespace, uuid UUID) []string {
	names := []string{ns.Collection}
	for _, a := range all {
		if (a.Namespace == ns || a.UUID == uuid) && !slices.Contains(names, a.Name) {
			names = append(names, a.Name)
		}
	}
	return names
}
