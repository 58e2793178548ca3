package audit

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/extjson"
	"github.com/mongocdc/mongocdc/internal/store"
)

// The sample must never be edited: it stands for records that users have stored.
func TestARecordOfFormat1IsFoundAndRead(t *testing.T) {
	text, err := os.ReadFile("testdata/record-v1.json")
	require.NoError(t, err)
	var stored bson.Raw
	require.NoError(t, bson.UnmarshalExtJSON(text, true, &stored))
	r, _, err := decodeRecord(t.Context(), nil, stored)
	require.NoError(t, err)

	k, err := parseKey(`{"region":"eu","_id":{"n":7.0,"s":["x"]}}`)
	require.NoError(t, err)
	id := valueDigest(k.ids[0])
	require.Equal(t, &trailKeys{
		ID:     id[:],
		Origin: origin{"shop", "orders", k.shard}.encode(),
		Groups: []string{groupOf([]string{"items", "0"}), "updatedBy"},
		Order:  orderOf(r.ClusterTime, r.ID.Lookup("_data").StringValue(), r.ID),
	}, r.Trail)

	require.Equal(t, marshal(t, r), r.marshal())

	body, err := renderEntries(history{r}.page([]string{"items", "0", "qty"}, 1, 2, "").entries, "items.0.qty", extjson.Relaxed)
	require.NoError(t, err)
	require.JSONEq(t, `[{"fieldId":"items.0.qty","fieldValue":3,"updatedBy":"clerk","updatedAt":"2023-11-14T22:13:20.000Z"}]`, string(body))
}

func TestARecordOfALaterFormatIsNotGuessedAt(t *testing.T) {
	_, _, err := decodeRecord(t.Context(), nil, marshal(t, bson.M{"formatVersion": formatVersion + 1}))
	require.ErrorContains(t, err, "upgrade")
}

func TestARecordIsWrittenAsItsTagsSay(t *testing.T) {
	doc := marshal(t, bson.M{"a": 1})
	for _, r := range []record{
		{ID: doc},
		{ID: doc, Trail: &trailKeys{ID: []byte{1}, Origin: []byte{2}, Groups: []string{}}},
		{
			ID: doc, FormatVersion: 1, Database: "d", Collection: "c", OperationType: "o", Timestamp: time.UnixMicro(1_700_000_000_123_456),
			ClusterTime: bson.Timestamp{T: 1, I: 2}, User: "u", Content: content{doc, marshal(t, bson.D{}), marshal(t, bson.M{"b": 2})},
			LookedUp: true, Parts: &store.Parts{Digest: "f", Count: 2}, Description: "e",
			Trail: &trailKeys{ID: []byte{1}, Origin: []byte{2}, Groups: []string{"g", "h"}, Order: "r"},
		},
	} {
		require.Equal(t, marshal(t, r), r.marshal())
	}
}

func TestTheShortestDocumentOfEachDepthIsMeasured(t *testing.T) {
	doc := bson.D{}
	for depth := 1; depth <= maxNesting+1; depth++ {
		require.Equal(t, depth < maxNesting, fits(marshal(t, doc), store.MaxInline), depth)
		doc = bson.D{{Key: "", Value: doc}}
	}
}
