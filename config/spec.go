package config

import (
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/engine"
	"github.com/mongocdc/mongocdc/internal/mongodb/connection"
)

// Spec declares the fields of the mongodb_cdc input. The field reference in
// the manual is generated from it.
func Spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Stable().
		Categories("Services").
		Summary("Copies the documents of MongoDB collections, then follows their change stream.").
		Description("Needs a replica set or a sharded cluster of MongoDB 4.4 or later, and only the `read` role. " +
			"The position is kept in a cache resource and advances only when messages are acknowledged.").
		Fields(connection.Fields()...).
		Fields(scopeFields()...).
		Fields(checkpointFields()...).
		Fields(readFields()...).
		Fields(copyFields()...).
		Fields(jobFields()...).
		Fields(messageFields()...).
		Fields(deliveryFields()...).
		Fields(gapFields()...)
}

func readFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewIntField("read_batch_size").
			Description("The cursor batch size of copies and of the change stream. Large documents lower it, to stay within `buffer_bytes`. If the field is left out, a long round trip to the server raises it.").
			Default(implicit(1000)),
		service.NewIntField("max_cursors").
			Description("Spares the server. It caps each of these: the change stream's cursors, of which a backlog takes up to 4; the queries of a lookup, up to 16; and the cursors of copies.").
			Default(32).Advanced(),
		service.NewDurationField("read_max_wait").
			Description("The longest server-side wait of one poll, which through `mongos` is at most 1 s. A change is never held back to fill a batch.").
			Default("1s"),
		service.NewStringField("start_at").
			Description("An RFC 3339 time at which a fresh start begins to stream, in place of now. It must lie within the oplog, and is refused beside `stream_snapshot: true`. A stored checkpoint takes precedence.").
			Example("2026-01-31T09:00:00Z").
			Default("").Advanced(),
	}
}

func copyFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewBoolField("stream_snapshot").
			Description("Copy the existing documents on a fresh start. A collection that is added to the configuration later, or renamed onto a captured name, is copied too.").
			Default(false),
		service.NewIntField("snapshot_parallelism").
			Description("How many `_id` ranges of a collection are read at once. Collections are read side by side too; at most 32 cursors, or `max_cursors`, are open in all.").
			Default(1),
		service.NewBoolField("snapshot_auto_bucket_sharding").
			Description("`false` cuts ranges with `splitVector`, and with `$bucketAuto` over a sample where the server refuses that or the collection is clustered or has a collation. `true` uses only `$bucketAuto`.").
			Default(false).Advanced(),
		service.NewStringAnnotatedEnumField("snapshot_order", map[string]string{
			string(engine.BeforeStream): "Every `read` of the first copy precedes every change.",
			string(engine.Interleaved):  "Changes flow during the copy, so the position stays fresh however long it takes.",
		}).
			Description("How the first copy and the change stream share the output. Every later copy is interleaved.").
			Default(string(engine.BeforeStream)),
		service.NewObjectListField("backfills",
			service.NewStringField("id").Description("Names the backfill in the checkpoint. A new id copies again."),
			service.NewStringField("collection").Description("A captured collection."),
			service.NewStringField("database").Description("Narrows the backfill to one database. Empty is each captured one that has the collection.").Default(""),
			service.NewStringField("filter").
				Description("A query in Extended JSON. Empty copies every document.").
				Example(`{"status": "open"}`).
				Default(""),
		).
			Description("Copies to make once each while the stream runs.").
			Default([]any{}).Advanced(),
	}
}

func deliveryFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringAnnotatedEnumField("ordering", map[string]string{
			string(engine.OrderByDocument): "A batch waits while an earlier one in flight has one of its documents.",
			string(engine.OrderStrictly):   "Also at most one change per document in a batch, for pipelines that split or route a batch.",
			string(engine.OrderNone):       "No waiting: threads, `max_in_flight` and retries can leave an old version last.",
		}).
			Description("How the changes of one document are kept in order. A Benthos buffer acknowledges early, and so voids this.").
			Default(string(engine.OrderByDocument)),
		service.NewStringField("buffer_bytes").
			Description("Bounds the data that is read and not yet acknowledged: half for reading ahead, half for messages. One larger document still passes.").
			Default("64MiB").Advanced(),
		service.NewAutoRetryNacksToggleField().
			Description("Send a rejected message again until it is accepted. With `false`, a message that is rejected in a batch of its own is dropped, logged and counted, and the checkpoint moves on. A larger batch that fails is first split, to find that message."),
	}
}

func gapFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringAnnotatedEnumField("on_unresumable_position", map[string]string{
			"fail":  "Keep the checkpoint, deliver nothing, and report the ways out.",
			"reset": "Carry on from now, and log and count the skipped span.",
		}).
			Description("What to do when the position has left the oplog. With `stream_snapshot: true`, or anything in `gap_repair` changed from its default, the gap is repaired instead.").
			Default("fail"),
		service.NewStringField("remembered_keys").
			Description("Where gaps are repaired, the keys that have been sent are kept in the checkpoint cache, up to this size. They give the deletes made in a gap, and those due when a collection is replaced or its keys change form. `0` turns it off.").
			Default("1GiB"),
		service.NewStringAnnotatedEnumField("on_drop", map[string]string{
			string(engine.KeepRows):   "Its rows stay until the name is in use again.",
			string(engine.DeleteRows): "A `delete` for each remembered key, at once.",
		}).
			Description("What follows when a collection is dropped or renamed away.").
			Default(string(engine.KeepRows)),
		service.NewObjectField("gap_repair",
			service.NewStringMapField("changed_at").
				Description("Maps a collection name, or `\"*\"` for all, to a date field that every write sets. A repair skips the documents whose field is a date before the gap.").
				Example(map[string]any{"*": "updatedAt"}).
				Default(map[string]any{}),
			service.NewDurationField("margin").
				Description("How long before the gap a `changed_at` date still counts, to allow for clock skew and slow writes.").
				Default(fmt.Sprintf("%.0fm", defaultMargin.Minutes())),
			service.NewInputField("known_keys").
				Description("An input, opened anew for each repair and for a start at which deletes are missing, that lists every `document_key` the destination holds and then ends. Each message needs `collection` metadata unless only one collection is captured, and `database` too with `database_patterns`. A key that the source no longer has is emitted as a `delete`.").
				Optional(),
		).
			Description("How a gap is repaired when the position has left the oplog.").
			Advanced(),
	}
}
