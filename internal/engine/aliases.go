package engine

import (
	"slices"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// Exclusions are set by name, and must stay with the data when the name changes.
// So the state keeps an alias for each collection that is seen under a name with
// exclusions, and moves it with each rename.

// mostDroppedAliases bounds what is kept for a restore, which may bring a dropped
// collection back under a name that has no exclusions.
const mostDroppedAliases = 64

func (e *Engine) excludes(ns cdc.Namespace) bool {
	_, found := slices.BinarySearch(e.opts.Excluding, ns.Collection)
	return found && e.opts.Scope.Captures(ns)
}

// noteAlias records that a collection had the name ns at some time. It takes over
// the aliases of that name, since resharding gives the same data a new UUID.
func (e *Engine) noteAlias(ns cdc.Namespace, uuid cdc.UUID, at cdc.Time) {
	all := slices.Clip(e.emitted.Aliases)
	if uuid == cdc.NoUUID || len(all) == 0 && !e.excludes(ns) {
		return
	}
	for i, name := range e.emitted.Aliases.Names(ns, uuid) {
		known := slices.ContainsFunc(all, func(a cdc.Alias) bool { return a.UUID == uuid && a.Name == name })
		if !known && (i > 0 || e.excludes(ns)) {
			all = append(all, cdc.Alias{Name: name, Namespace: ns, UUID: uuid, Since: at})
		}
	}
	e.setAliases(all)
}

// aliasesAfter follows a drop or a rename.
func (e *Engine) aliasesAfter(c *cdc.Change) {
	renamed := c.Operation == cdc.Rename && e.opts.Scope.HasDatabase(c.To.Database)
	if renamed {
		e.noteAlias(c.Namespace, c.UUID, c.Time)
	}
	var all, dropped cdc.Aliases
	for _, a := range e.emitted.Aliases {
		// One that a copy has noted since is of a later collection under that name.
		outdated := (a.Namespace == c.Namespace || renamed && a.Namespace == c.To) && !a.Since.After(c.Time)
		if renamed && a.UUID == c.UUID {
			a.Namespace, a.Since, a.Dropped = c.To, c.Time, false
		} else if outdated {
			a.Namespace, a.Dropped = cdc.Namespace{}, true
		}
		if a.Dropped {
			dropped = append(dropped, a)
		} else {
			all = append(all, a)
		}
	}
	slices.SortStableFunc(dropped, func(a, b cdc.Alias) int { return a.Since.Compare(b.Since) })
	all = append(all, dropped[max(len(dropped)-mostDroppedAliases, 0):]...)
	if former := all.Names(c.To, c.UUID)[1:]; renamed && len(former) > 0 && e.opts.Scope.Captures(c.To) {
		e.logf(Info, "Collection %q keeps the exclude_fields and include_fields of its former names %q", c.To.Collection, former)
	}
	e.setAliases(all)
}

// aliasesAfterGap finds each collection by its UUID. One that is not among the
// captured may have been dropped, or may come back by a rename.
func (e *Engine) aliasesAfterGap(existing []*cdc.Collection) {
	all := slices.Clone(e.emitted.Aliases)
	for i, a := range all {
		all[i].Namespace = cdc.Namespace{}
		if at := slices.IndexFunc(existing, func(c *cdc.Collection) bool { return c.UUID == a.UUID }); at >= 0 {
			all[i].Namespace, all[i].Since, all[i].Dropped = existing[at].Namespace, existing[at].SeenAt, false
		}
	}
	e.setAliases(all)
}

func (e *Engine) setAliases(all cdc.Aliases) {
	if !slices.Equal(all, e.emitted.Aliases) {
		e.edit(checkpoint.SetAliases{Aliases: all})
	}
}
