package audit

import (
	"context"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/internal/acks"
	"github.com/mongocdc/mongocdc/internal/store"
)

const (
	fieldUserPath     = "user_field_path"
	fieldKeepDocument = "full_document_operations"
)

func outputSpec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Keeps one audit record for each change, for the `mongodb_audit_trail` processor to read.").
		Description("It takes what `mongodb_cdc` sends with `document_mode: change_event` and `json_marshal_mode: canonical`.").
		Fields(store.Fields(defaultCollection)...).
		Fields(
			service.NewStringField(fieldUserPath).
				Description("The dotted path of the field in which the application names the user. "+
					"It is read from the change or its exact post-image, never from a document that was looked up later.").
				Example("meta.updatedBy").
				Default(""),
			service.NewStringListField(fieldKeepDocument).
				Description("The operations whose record keeps the document: `insert` (which covers `read`), `update`, `replace`, `delete` (the pre-image).").
				Default([]any{opInsert, opReplace}),
		)
}

func init() {
	// Records carry their own order, so batches may be written side by side.
	store.RegisterOutput("mongodb_audit", outputSpec(), 4, newOutput)
}

type output struct {
	*store.Store
	recorder recorder
}

func newOutput(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, error) {
	var o output
	userPath, err := conf.FieldString(fieldUserPath)
	if err != nil {
		return nil, err
	}
	if userPath != "" {
		if o.recorder.userPath, err = parsePath(userPath); err != nil {
			return nil, fmt.Errorf("%s: %w", fieldUserPath, err)
		}
	}
	if o.recorder.keepDocument, err = conf.FieldStringList(fieldKeepDocument); err != nil {
		return nil, err
	}
	for _, operation := range o.recorder.keepDocument {
		if operation == opRead || !slices.Contains(operations, operation) {
			return nil, fmt.Errorf("%s has %q: use insert, update, replace or delete", fieldKeepDocument, operation)
		}
	}
	if o.Store, err = store.NewWriter(conf, res); err != nil {
		return nil, err
	}
	return &o, nil
}

func (o *output) Connect(ctx context.Context) error {
	_, err := o.OpenIndexed(ctx, trailIndex)
	return err
}

func (o *output) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	coll, err := o.Open(ctx)
	if err != nil {
		return err
	}
	records := make([]store.Record, len(batch))
	for i, msg := range batch {
		records[i].Doc, records[i].Err = o.encode(ctx, coll, msg)
	}
	errs, err := store.InsertOnce(ctx, coll, "_id", records)
	if err != nil {
		return err
	}
	return acks.Error(batch, errs)
}

func (o *output) encode(ctx context.Context, coll *mongo.Collection, msg *service.Message) (bson.Raw, error) {
	r, err := o.recorder.record(msg)
	if err != nil {
		return nil, err
	}
	return r.encode(ctx, coll)
}
