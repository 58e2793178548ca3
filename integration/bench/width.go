package main

import (
	"context"
	"fmt"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

const (
	modeDocuments = 100_000
	// recordsDatabase is where the audit and outbox outputs write.
	recordsDatabase = "records"
)

// mode is one way to do a work.
type mode struct {
	name string
	run  contender
}

// modes measures the input's formats and the components that keep records. The
// modes of one work take turns.
func (b *bench) modes(ctx context.Context) error {
	d := b.dataset("modes", modeDocuments, standardSize)
	images := options.CreateCollection().SetChangeStreamPreAndPostImages(bson.M{"enabled": true})
	if err := d.db.CreateCollection(ctx, d.collection(0).Name(), images); err != nil {
		return err
	}
	// The outputs are set up as in config/examples.
	audit := b.recording("audit", "document_mode: change_event, full_document: when_available, ordering: none",
		"mongodb_audit", "user_field_path: updatedBy")
	outbox := b.recording("outbox", "document_mode: change_event, json_marshal_mode: relaxed, ordering: strict",
		"mongodb_outbox", `headers: {database: "${! @database }", document_key: "${! @document_key }", operation_time: "${! @operation_time }"}`)
	byWork := map[string][]mode{
		"Snapshot": {
			b.reading("canonical", ""),
			b.reading("relaxed", "json_marshal_mode: relaxed"),
			b.reading("plain", "json_marshal_mode: plain"),
			b.reading("bson", "json_marshal_mode: bson"),
			b.reading("exclude_fields", `exclude_fields: {"*": [customer.email, items.price]}`),
			b.reading("include_fields", `include_fields: {"*": [number, status, total, customer.address, items.sku, items.name, note]}`),
		},
		"Inserts": {b.reading("change_event", "document_mode: change_event"), audit, outbox, b.dispatching()},
		"Updates": {
			b.reading("update_lookup", ""),
			b.reading("partial_update", "document_mode: partial_update"),
			b.reading("change_event", "document_mode: change_event"),
			b.reading("pre_and_post_images", "document_mode: pre_and_post_images"),
			audit,
		},
	}

	table("Work", "Mode", "Rate", "µs of CPU a document, pipeline + server", "Peak memory")
	return d.works(ctx, func(w work) error {
		var contenders []contender
		for _, m := range byWork[w.name] {
			contenders = append(contenders, m.run)
		}
		results, err := b.race(ctx, w, contenders...)
		for i, r := range results {
			row(w.name, byWork[w.name][i].name, thousands(r.rate), cpuEach(r), megabytes(r.peakMB))
		}
		return err
	})
}

// reading drops what the input sends with these fields.
func (b *bench) reading(name, fields string) mode {
	return mode{"`" + name + "`", toTheEnd(func(w work) (*pipeline, error) {
		w.fields = fields
		return b.start(w, name, b.ourInput(w))
	})}
}

// recording writes it to an empty collection, through an output that keeps records.
func (b *bench) recording(name, fields, output, outputFields string) mode {
	run := toTheEnd(func(w work) (*pipeline, error) {
		w.fields = fields
		return b.startWithOutput(w, name, b.ourInput(w), fmt.Sprintf("{%s: {%s, %s}}", output, b.recordsPlace(), outputFields))
	})
	return mode{"The " + name + " output", func(ctx context.Context, w work) (report, error) {
		if err := b.server.Client.Database(recordsDatabase).Drop(ctx); err != nil {
			return report{}, err
		}
		return run(ctx, w)
	}}
}

// dispatching drops what the outbox output has staged in the turn before.
func (b *bench) dispatching() mode {
	return mode{"The outbox dispatcher", toTheEnd(func(w work) (*pipeline, error) {
		return b.start(w, "dispatcher", fmt.Sprintf("mongodb_outbox: {%s}", b.recordsPlace()))
	})}
}

func (b *bench) recordsPlace() string {
	return fmt.Sprintf("url: %q, database: %s", b.server.URL(), recordsDatabase)
}
