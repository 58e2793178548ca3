package config

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/exclude"
	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/render"
	"github.com/mongocdc/mongocdc/schema"
)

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
			"bson":      "No JSON: the body is the document's own BSON bytes. Metadata is as in `canonical`.",
		}).
			Description("How a body is written. Fields keep their stored order.").
			Default("canonical"),
		service.NewAnyMapField("exclude_fields").
			Description("Maps a collection name, or `\"*\"` for all, to dotted paths that appear in no body, update description, image or schema. Paths pass through arrays, and `*` in one stands for any one name or index. A path may not overlap `_id` or a shard key.").
			Example(map[string]any{"users": []any{"password", "cards.pan"}}).
			Default(map[string]any{}),
		service.NewAnyMapField("include_fields").
			Description("Maps a collection name, or `\"*\"` for all, to the dotted paths that are kept, beside `_id` and the shard key. Every other field of that collection is treated as if `exclude_fields` listed it, also one that is added later. Paths are written as there, and `exclude_fields` wins where both name a field.").
			Example(map[string]any{"users": []any{"name", "address.city"}}).
			Default(map[string]any{}),
		service.NewAnyMapField("map_fields").
			Description("Maps a collection name, or `\"*\"` for all, to the dotted paths of sub-documents that are keyed by data. The `schema` describes each as a `MAP` from the start. Paths are written as in `exclude_fields`. Bodies do not change.").
			Example(map[string]any{"products": []any{"stock_by_store"}}).
			Default(map[string]any{}).Advanced(),
		service.NewBoolField("control_events").
			Description("Also emit the operations `drop`, `rename`, `drop_database`, `gap`, `snapshot_start` and `snapshot_end`. Each is sent alone, after all earlier messages are acknowledged.").
			Default(false),
	}
}

func (r *reader) render(scope cdc.Scope) render.Options {
	format := oneOf(r, "json_marshal_mode", "canonical", "relaxed", "plain", "bson")
	o := render.Options{
		Mode:       oneOf(r, "document_mode", cdc.UpdateLookup, cdc.Images, cdc.PartialUpdate, cdc.ChangeEvent),
		JSON:       extjson.Modes[format],
		BSON:       format == "bson",
		Exclusions: r.excluded(scope),
		Maps:       r.maps(scope),
	}
	o.FullDocument = r.fullDocument(o.Mode)
	return o
}

func (r *reader) fullDocument(mode cdc.DocumentMode) cdc.FullDocument {
	chosen := oneOf(r, "full_document", cdc.NoDocument, cdc.LookedUp, cdc.WhenAvailable, cdc.Required)
	if mode == cdc.ChangeEvent {
		return chosen
	}
	if chosen != cdc.LookedUp {
		r.refuse("full_document", "applies only to document_mode: %s", cdc.ChangeEvent)
	}
	return map[cdc.DocumentMode]cdc.FullDocument{cdc.UpdateLookup: cdc.LookedUp, cdc.Images: cdc.Required, cdc.PartialUpdate: cdc.NoDocument}[mode]
}

// pathLists reads a map of collections to paths, and adds those of "*" to each of the others.
func (r *reader) pathLists(field string, scope cdc.Scope) cdc.PerCollection[[]string] {
	lists := cdc.PerCollection[[]string]{}
	for collection, value := range read(r, r.FieldAnyMap, field) {
		if collection != cdc.AnyCollection {
			r.captured(field, scope, collection)
		}
		list, err := value.FieldStringList()
		if err != nil {
			r.refuse(field, "the value for %q must be a list of dotted paths, such as [name, address.city]; quote a path that is a number", collection)
		}
		lists[collection] = list
	}
	for collection, list := range lists {
		if collection != cdc.AnyCollection {
			lists[collection] = slices.Concat(list, lists[cdc.AnyCollection])
		}
	}
	return lists
}

func (r *reader) excluded(scope cdc.Scope) exclude.ByCollection {
	denied, allowed := r.denied(scope), r.allowed(scope)
	both := exclude.ByCollection{}
	for _, named := range []exclude.ByCollection{denied, allowed} {
		for collection := range named {
			both[collection] = denied.Of(collection).Union(allowed.Of(collection))
		}
	}
	return both
}

func (r *reader) denied(scope cdc.Scope) exclude.ByCollection {
	const field = "exclude_fields"
	compiled := exclude.ByCollection{}
	for collection, list := range r.pathLists(field, scope) {
		paths, err := exclude.Compile(list)
		if err != nil {
			r.refuse(field, "%q: %w", collection, err)
		} else if path, overlaps := paths.Overlap("_id"); overlaps {
			r.refuse(field, "path %q overlaps _id, which identifies every message; remove it, or name the fields that a leading * stands for", path)
		}
		compiled[collection] = paths
	}
	return compiled
}

func (r *reader) allowed(scope cdc.Scope) exclude.ByCollection {
	const field = "include_fields"
	compiled := exclude.ByCollection{}
	for collection, list := range r.pathLists(field, scope) {
		paths, err := exclude.CompileAllowed(list)
		if err != nil {
			r.refuse(field, "%q: %w", collection, err)
		}
		compiled[collection] = paths
	}
	return compiled
}

func (r *reader) maps(scope cdc.Scope) cdc.PerCollection[*schema.Maps] {
	const field = "map_fields"
	compiled := cdc.PerCollection[*schema.Maps]{}
	for collection, list := range r.pathLists(field, scope) {
		maps, err := schema.CompileMaps(list)
		if err != nil {
			r.refuse(field, "%q: %w", collection, err)
		}
		compiled[collection] = maps
	}
	return compiled
}
