package outbox

import (
	"math"
	"os"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/store"
)

const place = "url: mongodb://127.0.0.1\ndatabase: shop\n"

// The sample must never be edited: it stands for records that users have stored.
func TestARecordOfFormat1IsDispatched(t *testing.T) {
	text, err := os.ReadFile("testdata/record-v1.json")
	require.NoError(t, err)
	var stored bson.Raw
	require.NoError(t, bson.UnmarshalExtJSON(text, true, &stored))

	msg, err := readMessage(t.Context(), nil, stored)
	require.NoError(t, err)
	body, err := msg.AsBytes()
	require.NoError(t, err)
	require.JSONEq(t, `{"total":12}`, string(body))
	metadata := map[string]string{}
	require.NoError(t, msg.MetaWalk(func(key, value string) error { metadata[key] = value; return nil }))
	require.Equal(t, map[string]string{
		"database": "shop", "message_id": "billing:4f1c", "event_type": "insert", "channel_id": "orders",
		"correlation_id": "checkout-7", "tenant_id": "eu", "created_at": "2023-11-14T22:13:20.25Z",
		"staged_at": "1700000000.0000000003", "attempt": "3",
	}, metadata)
}

func TestARecordIsWrittenAsItsTagsSay(t *testing.T) {
	full := record{
		FormatVersion: 1, MessageID: "m", EventType: "e", ChannelID: "c", Headers: map[string]string{"h": "v"},
		CorrelationID: "r", TenantID: "t", OrderingKey: "o", CreatedAt: time.UnixMicro(1_700_000_000_123_456),
	}
	for _, c := range []struct {
		record
		payload string
		stored  any
	}{
		{full, "é", "é"},
		{full, "\xff", []byte{0xff}},
		{record{Headers: map[string]string{}}, "", ""},
		{record{Headers: map[string]string{}, PayloadParts: &store.Parts{Digest: "f", Count: 4}}, "", bson.Null{}},
	} {
		got := c.marshal([]byte(c.payload))
		var err error
		c.Payload.Type, c.Payload.Value, err = bson.MarshalValue(c.stored)
		require.NoError(t, err)
		want, err := bson.Marshal(c.record)
		require.NoError(t, err)
		require.Equal(t, bson.Raw(want), got)
	}
}

func TestAHeaderThatBSONCannotNameIsRefused(t *testing.T) {
	conf, err := outputSpec().ParseYAML(place+`headers: {"a\0b": c}`, nil)
	require.NoError(t, err)
	_, err = parseStager(conf)
	require.ErrorContains(t, err, "NUL")
}

func TestAMessageWithoutAnIDIsRefused(t *testing.T) {
	for yaml, cause := range map[string]string{
		"":                           "no event_id",
		"message_id: ${! @missing }": "message_id is empty",
	} {
		conf, err := outputSpec().ParseYAML(place+yaml, nil)
		require.NoError(t, err)
		out, err := newStager(conf, service.MockResources())
		require.NoError(t, err)
		_, err = out.(*stager).describe(service.NewMessage(nil))
		require.ErrorContains(t, err, cause)
	}
}

func TestBadDispatchSettingsAreRefused(t *testing.T) {
	for yaml, field := range map[string]string{
		"batch_size: 0":       fieldBatchSize,
		"lease: 0s":           fieldLease,
		"poll_interval: -1s":  fieldPollInterval,
		"initial_backoff: 1h": fieldInitialBackoff,
	} {
		conf, err := inputSpec().ParseYAML(place+yaml, nil)
		require.NoError(t, err)
		_, err = parseInput(conf)
		require.ErrorContains(t, err, field)
	}
}

func TestBackoffDoublesUpToItsBound(t *testing.T) {
	b := backoff{initial: time.Second, longest: 5 * time.Second}
	for rejections, seconds := range map[int64]int{-3: 1, 1: 1, 2: 2, 3: 4, 4: 5, 70: 5, math.MaxInt64: 5} {
		require.Equal(t, time.Duration(seconds)*time.Second, b.after(rejections), rejections)
	}
}
