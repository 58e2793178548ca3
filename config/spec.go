package config

import (
	"fmt"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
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
		Fields(messageFields()...).
		Fields(deliveryFields()...).
		Fields(gapFields()...)
}

func scopeFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField("database").
			Description("The database to capture."),
		service.NewStringListField("collections").
			Description("Literal names of the collections to capture. Required unless `collection_patterns` is set. One that does not exist yet is captured once it is created.").
			Default([]string{}),
		service.NewStringListField("collection_patterns").
			Description("RE2 patterns, each matched against a collection's whole name. New matches are captured as they appear. They never match `system.*`, a temporary collection of the server's (as `$out` makes), a view, a time-series collection, or a collection that a mongocdc component of the same process writes to.").
			Example([]string{"orders_.*"}).
			Default([]string{}),
	}
}

func checkpointFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringField("checkpoint_cache").
			Description("The label of the cache resource that keeps the checkpoint. Use one that survives a restart and does not expire entries."),
		service.NewStringField("checkpoint_key").
			Description("The checkpoint's key in the cache. A second copy is kept under the same key with the suffix `_backup`. One running input per key.").
			Default("mongodb_cdc_checkpoint"),
		service.NewDurationField("checkpoint_interval").
			Description("How often the checkpoint is written while it moves; `0s` writes after every acknowledgement. It is also written before the first read, when a copy is wholly acknowledged, and on shutdown.").
			Default("5s"),
		service.NewIntField("checkpoint_limit").
			Description("The most messages in flight. No batch is larger.").
			Default(1000),
		service.NewDurationField("checkpoint_write_timeout").
			Description("Bounds each cache write, so that a slow cache cannot hold up shutdown.").
			Default("10s").Advanced(),
	}
}

func readFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewIntField("read_batch_size").
			Description("The cursor batch size of copies and of the change stream. Large documents lower it, to stay within `buffer_bytes`.").
			Default(1000),
		service.NewDurationField("read_max_wait").
			Description("The longest server-side wait of one poll. A change is never held back to fill a batch.").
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
			Description("How many `_id` ranges of a collection are read at once. Collections are read side by side too; at most 32 cursors are open in all.").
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
			service.NewStringField("filter").
				Description("A query in Extended JSON. Empty copies every document.").
				Example(`{"status": "open"}`).
				Default(""),
		).
			Description("Copies to make once each while the stream runs.").
			Default([]any{}).Advanced(),
	}
}

func messageFields() []*service.ConfigField {
	return []*service.ConfigField{
		service.NewStringAnnotatedEnumField("document_mode", map[string]string{
			string(cdc.UpdateLookup):  "An update is the current document, and a delete is the document key.",
			string(cdc.Images):        "An update is the document as that update left it, and a delete is the document before it. Needs MongoDB 6.0 and images enabled on each collection.",
			string(cdc.PartialUpdate): "An update is a list of operations, and a delete is the document key.",
			string(cdc.ChangeEvent):   "The whole change event as MongoDB sent it.",
		}).
			Description("What the body of a message holds.").
			Default(string(cdc.UpdateLookup)),
		service.NewStringAnnotatedEnumField("full_document", map[string]string{
			string(cdc.NoDocument):    "Updates carry no document.",
			string(cdc.LookedUp):      "Updates carry the current document.",
			string(cdc.WhenAvailable): "Changes carry their exact pre- and post-images where the server has them. Needs MongoDB 6.0.",
			string(cdc.Required):      "The same, and a missing image is an error.",
		}).
			Description("Which documents a change event carries. Only with `document_mode: change_event`.").
			Default(string(cdc.LookedUp)).Advanced(),
		service.NewStringAnnotatedEnumField("json_marshal_mode", map[string]string{
			"canonical": "Canonical Extended JSON v2, which keeps every BSON type.",
			"relaxed":   "Relaxed Extended JSON v2, with bare numbers and readable dates.",
			"plain":     "Ordinary JSON whose values have the types that the `schema` metadata names.",
		}).
			Description("How BSON is written as JSON. Fields keep their stored order.").
			Default("canonical"),
		service.NewAnyMapField("exclude_fields").
			Description("Maps a collection name, or `\"*\"` for all, to dotted paths that appear in no body, update description, image or schema. Paths pass through arrays, and `*` in one stands for any one name or index. A path may not overlap `_id` or a shard key.").
			Example(map[string]any{"users": []any{"password", "cards.pan"}}).
			Default(map[string]any{}),
		service.NewBoolField("control_events").
			Description("Also emit the operations `drop`, `rename`, `drop_database`, `gap`, `snapshot_start` and `snapshot_end`. Each is sent alone, after all earlier messages are acknowledged.").
			Default(false),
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
			Description("Send a rejected message again until it is accepted. With `false` it is dropped, logged and counted, and the checkpoint moves on."),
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
		service.NewObjectField("gap_repair",
			service.NewStringMapField("changed_at").
				Description("Maps a collection name, or `\"*\"` for all, to a date field that every write sets. A repair skips the documents whose field is a date before the gap.").
				Example(map[string]any{"*": "updatedAt"}).
				Default(map[string]any{}),
			service.NewDurationField("margin").
				Description("How long before the gap a `changed_at` date still counts, to allow for clock skew and slow writes.").
				Default(fmt.Sprintf("%.0fm", defaultMargin.Minutes())),
			service.NewInputField("known_keys").
				Description("An input, opened anew for each repair, that lists every `document_key` the destination holds and then ends. Each message needs `collection` metadata unless only one collection is captured. A key that the source no longer has is emitted as a `delete`.").
				Optional(),
		).
			Description("How a gap is repaired when the position has left the oplog.").
			Advanced(),
	}
}
