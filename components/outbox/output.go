package outbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/internal/acks"
	"github.com/mongocdc/mongocdc/internal/lint"
	"github.com/mongocdc/mongocdc/internal/store"
)

const (
	fieldCaptureID     = "capture_id"
	fieldMessageID     = "message_id"
	fieldEventType     = "event_type"
	fieldChannelID     = "channel_id"
	fieldCorrelationID = "correlation_id"
	fieldTenantID      = "tenant_id"
	fieldHeaders       = "headers"
	fieldOrderingKey   = "ordering_key"

	// defaultOrderingKey stands for the document. It is empty for a message that has none.
	defaultOrderingKey = `${! if @document_key != null { "%v.%v %v".format(@database, @collection, @document_key) } else { "" } }`

	// restageWait keeps a write that fails at once from being repeated in a busy loop.
	restageWait = time.Second
)

func outputSpec() *service.ConfigSpec {
	text := func(name, fallback, description string) *service.ConfigField {
		return service.NewInterpolatedStringField(name).Description(description).Default(fallback)
	}
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Stages each message once in a MongoDB collection, for the `mongodb_outbox` input to dispatch.").
		Description("A message whose `MessageId` is stored already counts as written. One that the server refuses is rejected, with the later ones of its `ordering_key`. An outage is waited out.").
		Fields(store.Fields(defaultCollection)...).
		Fields(
			text(fieldCaptureID, "mongocdc", "Names this pipeline in the default `MessageId`. Pipelines that stage the same changes into one collection need one each."),
			service.NewInterpolatedStringField(fieldMessageID).
				Description("The record's `MessageId`. By default it is `capture_id`, a colon and the `event_id` metadata.").
				Optional(),
			text(fieldEventType, "${! @operation }", "The record's `EventType`."),
			text(fieldChannelID, "${! @collection }", "The record's `ChannelId`."),
			text(fieldCorrelationID, "", "The record's `CorrelationId`, left out when empty."),
			text(fieldTenantID, "", "The record's `TenantId`, left out when empty."),
			text(fieldOrderingKey, defaultOrderingKey,
				"The record's `OrderingKey`, left out when empty. Records that share one are staged and dispatched in order, whatever fails."),
			service.NewInterpolatedStringMapField(fieldHeaders).
				Description("The record's `Headers`. One that is empty is left out.").
				Default(map[string]any{}),
		)
}

func init() {
	// One batch at a time, so that staging order is the order of the input.
	store.RegisterOutput(componentName, lint.With("mongodb_outbox_output", outputSpec(), store.Checking(parseStager)), 1, newStager)
}

// stager is the output.
type stager struct {
	*store.Store
	fields      map[string]*service.InterpolatedString // by field name; lacks fieldMessageID unless it is set
	headers     map[string]*service.InterpolatedString
	orderingKey *service.InterpolatedString
	log         *service.Logger
}

func newStager(conf *service.ParsedConfig, res *service.Resources) (service.BatchOutput, error) {
	s, err := parseStager(conf)
	if err != nil {
		return nil, err
	}
	s.log = res.Logger()
	if s.Store, err = store.NewWriter(conf, res, leaseSuffix); err != nil {
		return nil, err
	}
	return s, nil
}

// parseStager reads the fields that make a record of a message.
func parseStager(conf *service.ParsedConfig) (*stager, error) {
	s := stager{fields: map[string]*service.InterpolatedString{}}
	var err error
	for _, name := range []string{fieldCaptureID, fieldMessageID, fieldEventType, fieldChannelID, fieldCorrelationID, fieldTenantID} {
		if !conf.Contains(name) {
			continue
		}
		if s.fields[name], err = conf.FieldInterpolatedString(name); err != nil {
			return nil, err
		}
	}
	if s.orderingKey, err = conf.FieldInterpolatedString(fieldOrderingKey); err != nil {
		return nil, err
	}
	if s.headers, err = conf.FieldInterpolatedStringMap(fieldHeaders); err != nil {
		return nil, err
	}
	for name := range s.headers {
		if strings.Contains(name, "\x00") {
			return nil, &lint.FieldError{Field: fieldHeaders, Err: fmt.Errorf("the name %q holds a NUL character, which BSON cannot store: rename the header", name)}
		}
	}
	return &s, nil
}

func (s *stager) Connect(ctx context.Context) error {
	_, err := openIndexed(ctx, s.Store)
	return err
}

func (s *stager) WriteBatch(ctx context.Context, batch service.MessageBatch) error {
	coll, err := s.Open(ctx)
	if err != nil {
		return err
	}
	records := make([]store.Record, len(batch))
	for i, msg := range batch {
		r := &records[i]
		key, err := s.orderingKey.TryString(msg)
		if err != nil {
			r.Err = fmt.Errorf("%s: %w", fieldOrderingKey, err)
			continue
		}
		if present(key) {
			r.OrderingKey = key
		}
		r.Doc, r.Err = s.encode(ctx, coll, msg, r.OrderingKey)
	}
	errs, err := store.InsertOnce(ctx, coll, keyMessageID, records)
	if err == nil {
		return acks.Error(batch, errs)
	}
	// A rejection would let the next batch overtake this one. After
	// ErrNotConnected, Benthos connects again and writes the same batch.
	s.log.Errorf("Cannot stage %d messages, which is tried again: %v", len(batch), err)
	if err := pause(ctx, restageWait); err != nil {
		return err
	}
	return service.ErrNotConnected
}

func (s *stager) encode(ctx context.Context, coll *mongo.Collection, msg *service.Message, orderingKey string) (bson.Raw, error) {
	r, err := s.describe(msg)
	if err != nil {
		return nil, err
	}
	r.OrderingKey = orderingKey
	payload, err := msg.AsBytes()
	if err != nil {
		return nil, err
	}
	return r.encode(ctx, coll, payload)
}

// describe makes the record of a message, without its payload.
func (s *stager) describe(msg *service.Message) (record, error) {
	fields, err := interpolate(s.fields, msg)
	if err != nil {
		return record{}, err
	}
	headers, err := interpolate(s.headers, msg)
	if err != nil {
		return record{}, fmt.Errorf("%s: %w", fieldHeaders, err)
	}
	// Messages without an id would all count as duplicates of the first.
	id := fields[fieldMessageID]
	if _, custom := s.fields[fieldMessageID]; !custom {
		eventID, _ := msg.MetaGet("event_id")
		if eventID == "" {
			return record{}, errors.New("the message has no event_id metadata: keep what mongodb_cdc sets, or set message_id")
		}
		id = fields[fieldCaptureID] + ":" + eventID
	}
	if id == "" {
		return record{}, errors.New("message_id is empty or null for this message: give every message its own id")
	}
	return record{
		FormatVersion: formatVersion,
		MessageID:     id,
		EventType:     fields[fieldEventType],
		ChannelID:     fields[fieldChannelID],
		Headers:       headers,
		CorrelationID: fields[fieldCorrelationID],
		TenantID:      fields[fieldTenantID],
		CreatedAt:     time.Now(),
	}, nil
}

// present is false of "null" too, which is how Benthos writes a missing value.
func present(value string) bool { return value != "" && value != "null" }

// interpolate leaves out what is not present.
func interpolate(templates map[string]*service.InterpolatedString, msg *service.Message) (map[string]string, error) {
	values := make(map[string]string, len(templates))
	for name, template := range templates {
		value, err := template.TryString(msg)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if present(value) {
			values[name] = value
		}
	}
	return values, nil
}
