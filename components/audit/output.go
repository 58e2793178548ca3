package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/internal/acks"
	"github.com/mongocdc/mongocdc/internal/lint"
	"github.com/mongocdc/mongocdc/internal/store"
)

const (
	fieldUserPath     = "user_field_path"
	fieldKeepDocument = "full_document_operations"

	// scratchBytes holds the BSON of most events, so that a batch needs one buffer for them.
	scratchBytes = 16 << 10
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
	store.RegisterOutput("mongodb_audit", lint.With("mongodb_audit", outputSpec(), store.Checking(parseRecorder)), 4, newOutput)
}

type output struct {
	*store.Store
	recorder recorder
}

func newOutput(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, error) {
	rc, err := parseRecorder(conf)
	if err != nil {
		return nil, err
	}
	records, err := store.NewWriter(conf, res)
	if err != nil {
		return nil, err
	}
	return &output{Store: records, recorder: rc}, nil
}

func parseRecorder(conf *service.ParsedConfig) (rc recorder, err error) {
	userPath, err := conf.FieldString(fieldUserPath)
	if err != nil {
		return rc, err
	}
	if userPath != "" {
		if rc.userPath, err = parsePath(userPath); err != nil {
			return rc, &lint.FieldError{Field: fieldUserPath, Err: err}
		}
	}
	if rc.keepDocument, err = conf.FieldStringList(fieldKeepDocument); err != nil {
		return rc, err
	}
	for _, operation := range rc.keepDocument {
		if operation == opRead || !slices.Contains(operations, operation) {
			return rc, &lint.FieldError{Field: fieldKeepDocument, Err: fmt.Errorf("has %q: use insert, update, replace or delete", operation)}
		}
	}
	return rc, nil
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
	var (
		records = make([]store.Record, 0, len(batch))
		indexes = make([]int, 0, len(batch)) // in batch, of each of records
		scratch = make([]byte, 0, scratchBytes)
	)
	for i, msg := range batch {
		doc, err := o.encode(ctx, coll, msg, scratch)
		if !errors.Is(err, errDerived) {
			records, indexes = append(records, store.Record{Doc: doc, Err: err}), append(indexes, i)
		}
	}
	outcomes, err := store.InsertOnce(ctx, coll, "_id", records)
	if err != nil {
		return err
	}
	errs := make([]error, len(batch))
	for at, i := range indexes {
		errs[i] = outcomes[at]
	}
	return acks.Error(batch, errs)
}

func (o *output) encode(ctx context.Context, coll *mongo.Collection, msg *service.Message, scratch []byte) (bson.Raw, error) {
	r, err := o.recorder.record(msg, scratch)
	if err != nil {
		return nil, err
	}
	return r.encode(ctx, coll)
}
