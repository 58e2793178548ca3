package outbox

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/store"
)

const (
	componentName     = "mongodb_outbox"
	defaultCollection = "outbox_messages"
	formatVersion     = 1

	keyMessageID   = "MessageId"
	keyPayload     = "Payload"
	keyOrderingKey = "OrderingKey"
	keyStagedAt    = "StagedAt"
	keyDispatched  = "DispatchedAtUtc"
	keyAttempts    = "DispatchAttemptCount"
	keyNextAttempt = "NextAttemptAtUtc"
	keyLastError   = "LastError"
)

var errUnreadable = errors.New("the record is unreadable")

// record is a staged message.
type record struct {
	FormatVersion int               `bson:"FormatVersion"`
	MessageID     string            `bson:"MessageId"`
	EventType     string            `bson:"EventType"`
	ChannelID     string            `bson:"ChannelId"`
	Payload       bson.RawValue     `bson:"Payload"` // a string, binary if it is not UTF-8, or null beside PayloadParts
	PayloadParts  *store.Parts      `bson:"PayloadParts,omitempty"`
	Headers       map[string]string `bson:"Headers"`
	CorrelationID string            `bson:"CorrelationId,omitempty"`
	TenantID      string            `bson:"TenantId,omitempty"`
	OrderingKey   string            `bson:"OrderingKey,omitempty"`
	CreatedAt     time.Time         `bson:"CreatedAtUtc"`
	// StagedAt is written empty, and the server puts its cluster time there.
	// Unlike a date or an ObjectId, that never repeats and never goes back,
	// whoever writes and whatever any clock does.
	StagedAt     bson.Timestamp `bson:"StagedAt"`
	DispatchedAt *time.Time     `bson:"DispatchedAtUtc"`
	Attempts     int            `bson:"DispatchAttemptCount"`
	// NextAttemptAt is nil while the record is due.
	NextAttemptAt *time.Time `bson:"NextAttemptAtUtc"`
}

var (
	pending = bson.E{Key: keyDispatched, Value: nil}
	// pendingKeys holds the due records together and in staging order, and the
	// waiting ones apart, by the time they fall due.
	pendingKeys = bson.D{{Key: keyNextAttempt, Value: 1}, {Key: keyStagedAt, Value: 1}}

	waiting = bson.E{Key: keyNextAttempt, Value: bson.M{"$type": "date"}}
	// waitingKeys holds only the waiting records, so staging does not pay for it.
	waitingKeys = bson.D{{Key: keyOrderingKey, Value: 1}, {Key: keyStagedAt, Value: 1}}
	// bytewise keeps a collection's own collation from taking two ordering keys for one.
	bytewise = &options.Collation{Locale: "simple"}
)

// orderingKeyOf is empty for a record that need not keep any order.
func orderingKeyOf(stored bson.Raw) string {
	key, _ := stored.Lookup(keyOrderingKey).StringValueOK()
	return key
}

// stagedAt is zero for a record that an application wrote without StagedAt.
func stagedAt(stored bson.Raw) bson.Timestamp {
	t, i, _ := stored.Lookup(keyStagedAt).TimestampOK()
	return bson.Timestamp{T: t, I: i}
}

// nameOf is how the log names a record.
func nameOf(stored bson.Raw) string {
	if id, ok := stored.Lookup(keyMessageID).StringValueOK(); ok {
		return fmt.Sprintf("the record with %s %q", keyMessageID, id)
	}
	return "the record with _id " + stored.Lookup("_id").String()
}

func openIndexed(ctx context.Context, s *store.Store) (*mongo.Collection, error) {
	return s.OpenIndexed(ctx,
		mongo.IndexModel{Keys: bson.D{{Key: keyMessageID, Value: 1}}, Options: options.Index().SetUnique(true)},
		mongo.IndexModel{Keys: pendingKeys, Options: options.Index().SetPartialFilterExpression(bson.D{pending})},
		mongo.IndexModel{Keys: waitingKeys, Options: options.Index().SetPartialFilterExpression(bson.D{pending, waiting}).SetCollation(bytewise)},
	)
}

// encode makes a new record with a payload, which goes to parts if it is too large.
func (r *record) encode(ctx context.Context, coll *mongo.Collection, payload []byte) (_ bson.Raw, err error) {
	if len(payload) > store.MaxInline {
		if r.PayloadParts, err = store.WriteParts(ctx, coll, r.MessageID, payload); err != nil {
			return nil, err
		}
		payload = nil
	}
	return r.marshal(payload), nil
}

// marshal gives the bytes of bson.Marshal for a record that was never dispatched,
// without its reflection and copies.
func (r *record) marshal(payload []byte) bson.Raw {
	const usualRest = 512
	start, doc := bsoncore.AppendDocumentStart(make([]byte, 0, len(payload)+usualRest))
	appendIfAny := func(name, value string) {
		if value != "" {
			doc = bsoncore.AppendStringElement(doc, name, value)
		}
	}
	doc = bsoncore.AppendInt32Element(doc, "FormatVersion", int32(r.FormatVersion))
	doc = bsoncore.AppendStringElement(doc, keyMessageID, r.MessageID)
	doc = bsoncore.AppendStringElement(doc, "EventType", r.EventType)
	doc = bsoncore.AppendStringElement(doc, "ChannelId", r.ChannelID)
	switch {
	case r.PayloadParts != nil:
		doc = r.PayloadParts.AppendTo(bsoncore.AppendNullElement(doc, keyPayload), "PayloadParts")
	case utf8.Valid(payload):
		doc = bsoncore.AppendInt32(bsoncore.AppendHeader(doc, bsoncore.TypeString, keyPayload), int32(len(payload)+1))
		doc = append(append(doc, payload...), 0)
	default:
		doc = bsoncore.AppendBinaryElement(doc, keyPayload, bson.TypeBinaryGeneric, payload)
	}
	var headers int32
	headers, doc = bsoncore.AppendDocumentElementStart(doc, "Headers")
	for name, value := range r.Headers {
		doc = bsoncore.AppendStringElement(doc, name, value)
	}
	doc = cdc.EndDocument(doc, headers)
	appendIfAny("CorrelationId", r.CorrelationID)
	appendIfAny("TenantId", r.TenantID)
	appendIfAny(keyOrderingKey, r.OrderingKey)
	doc = bsoncore.AppendTimeElement(doc, "CreatedAtUtc", r.CreatedAt)
	doc = bsoncore.AppendTimestampElement(doc, keyStagedAt, 0, 0)
	doc = bsoncore.AppendNullElement(doc, keyDispatched)
	doc = bsoncore.AppendInt32Element(doc, keyAttempts, 0)
	return cdc.EndDocument(bsoncore.AppendNullElement(doc, keyNextAttempt), start)
}

func (r *record) payload(ctx context.Context, coll *mongo.Collection) ([]byte, error) {
	if r.PayloadParts != nil {
		return r.PayloadParts.Read(ctx, coll)
	}
	if text := cdc.Text(r.Payload); text != nil {
		return text, nil
	}
	if _, data, ok := r.Payload.BinaryOK(); ok {
		return data, nil
	}
	return nil, fmt.Errorf("%w: its Payload must be a string or binary", errUnreadable)
}

// readMessage makes the message of a stored record.
func readMessage(ctx context.Context, coll *mongo.Collection, stored bson.Raw) (*service.Message, error) {
	var r record
	if err := bson.Unmarshal(stored, &r); err != nil {
		return nil, fmt.Errorf("%w: %w", errUnreadable, err)
	}
	if r.FormatVersion > formatVersion {
		return nil, fmt.Errorf("%w: it has format version %d and this release reads up to %d: upgrade the dispatcher",
			errUnreadable, r.FormatVersion, formatVersion)
	}
	payload, err := r.payload(ctx, coll)
	if err != nil {
		return nil, err
	}
	msg := service.NewMessage(payload)
	for key, value := range r.Headers {
		msg.MetaSetMut(key, value)
	}
	// MetaSet removes a key whose value is empty, so no header can pose as one of these.
	msg.MetaSet("message_id", r.MessageID)
	msg.MetaSet("event_type", r.EventType)
	msg.MetaSet("channel_id", r.ChannelID)
	msg.MetaSet("correlation_id", r.CorrelationID)
	msg.MetaSet("tenant_id", r.TenantID)
	msg.MetaSet("created_at", r.CreatedAt.UTC().Format(time.RFC3339Nano))
	msg.MetaSet("staged_at", fmt.Sprintf("%010d.%010d", r.StagedAt.T, r.StagedAt.I))
	msg.MetaSet("attempt", strconv.Itoa(r.Attempts+1))
	return msg, nil
}
