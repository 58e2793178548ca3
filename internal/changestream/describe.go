package changestream

import (
	"context"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// rekeying lists the events that give the same documents other keys or another
// UUID. moveCollection and unshardCollection are reported as reshardCollection.
var rekeying = []cdc.Operation{"shardCollection", "refineCollectionShardKey", "reshardCollection"}

// admitOther notes that an event may have changed a collection's description, and
// reports whether it is passed on. The drops and renames of uncaptured collections
// are, since exclusions follow them.
func (r *resolver) admitOther(ctx context.Context, c *change) (admitted bool, err error) {
	// movePrimary creates a collection anew on another shard, with no drop.
	if was := r.src.Described(c.Namespace); c.Operation == cdc.Create && r.src.Mongos && was != nil && was.Exists() && was.UUID != c.UUID && was.SeenAt.Before(c.Time) {
		c.Operation, c.UUID = cdc.Rekey, was.UUID
	}
	for _, ns := range []*cdc.Namespace{&c.Namespace, &c.To} {
		r.src.Forget(*ns)
		delete(r.refreshedAt, *ns)
		if r.src.Scope.Captures(*ns) && !r.src.Captures(*ns) {
			*ns = cdc.Namespace{}
		}
	}
	if slices.Contains(rekeying, c.Operation) {
		c.Operation = cdc.Rekey
	}
	// A view has no UUID.
	describes := (c.Operation == cdc.Create || c.Operation == cdc.Rekey) && c.UUID != cdc.NoUUID
	// Before 8.0 movePrimary ends with a drop, though the documents stay.
	describes = describes || c.Operation == cdc.Drop && r.src.Mongos && !r.src.Version.AtLeast(8)
	if describes && r.src.Captures(c.Namespace) {
		c.Collection, err = r.src.Collection(ctx, c.Namespace)
		return err == nil, err
	}
	return c.Operation == cdc.DropDatabase || c.Operation == cdc.Drop || c.Operation == cdc.Rename, nil
}

// refresh returns a description that is no older than the change. A change's UUID
// or key shows what no event may have told: before MongoDB 6.0 a change of
// shard key has none.
func (r *resolver) refresh(ctx context.Context, coll *cdc.Collection, c *change) (*cdc.Collection, error) {
	differs := c.UUID != coll.UUID && c.UUID != cdc.NoUUID
	if r.src.Mongos {
		fields := cdc.FieldNames(c.Key)
		if slices.ContainsFunc(fields, func(field string) bool { return field != "_id" && !slices.Contains(coll.ShardKey, field) }) {
			if err := r.src.CheckExcluded(coll.Namespace, fields); err != nil {
				return nil, err
			}
			differs = differs || !coll.KeyHidden
		}
	}
	if !differs || !c.Time.After(r.refreshedAt[c.Namespace]) {
		return coll, nil
	}
	// SeenAt will not do here: it is taken after a description is read.
	now, err := r.src.Now(ctx)
	if err != nil {
		return nil, err
	}
	r.refreshedAt[c.Namespace] = cdc.Later(now, c.Time)
	r.src.Forget(c.Namespace)
	return r.src.Collection(ctx, c.Namespace)
}

// rekeyed reports whether a collection got other keys or another UUID, with no
// event, between two descriptions that lie before and after a change.
func (r *resolver) rekeyed(was, now *cdc.Collection, c *change) bool {
	return was != now && r.src.Mongos && was.Exists() && now.Exists() && was.SeenAt.Before(c.Time) &&
		(was.UUID != c.UUID || was.UUID == now.UUID && (was.KeyHidden != now.KeyHidden || !slices.Equal(was.ShardKey, now.ShardKey)))
}

// rekeyBefore returns the event that the server left out. It has no position.
func rekeyBefore(c *change, was, now *cdc.Collection) change {
	return change{Change: cdc.Change{Operation: cdc.Rekey, Time: c.Time, Unfinished: true, Namespace: c.Namespace, UUID: was.UUID, Collection: now}}
}
