package checkpoint

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

const token = "826553F100000000012B0429296E1404"

func bound[T int64 | string | bson.Binary](id T) Bound {
	raw, err := bson.Marshal(bson.D{{Key: "_id", Value: id}})
	if err != nil {
		panic(err)
	}
	return raw
}

// sample has every member of the format set. It is what testdata/v1.json holds.
func sample() *Checkpoint {
	return &Checkpoint{
		Version: 1,
		Written: time.Date(2023, 11, 14, 22, 13, 25, 0, time.UTC),
		Schemas: []byte("opaque"),
		State: State{
			Position:    token,
			Database:    "shop",
			Collections: map[string]string{"orders": "b2xk", "users": ""},
			Patterns:    []string{"logs_.*"},
			Backfills:   []string{"first"},
			CheckKeys:   true,
			Repairs:     1,
			LastEvent:   Event{ID: "AAECAwQFBgcICQoLDA0ODw", Operation: "update"},
			Copies: []Copy{
				{
					CopyID: CopyID{Collection: "orders"}, Reason: Gap, Since: 1699990000,
					Started: bson.Timestamp{T: 1700000000, I: 1}, UUID: "bmV3", Done: 7, Estimated: 20,
					Ranges: []Range{
						{Finished: true},
						{From: bound(int64(1<<53 + 1)), Past: true, To: bound("$\xdc")},
						{From: bound(bson.Binary{Subtype: 3, Data: []byte("0123456789abcdef")})},
					},
				},
				{CopyID: CopyID{Collection: "users"}, Reason: Initial, First: true},
				{CopyID: CopyID{Collection: "users", Backfill: "second"}, Reason: Backfill, Filter: "9f"},
			},
		},
	}
}

// Every later release must open this file as it stands.
func TestVersion1Opens(t *testing.T) {
	stored, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	got, err := Decode(stored)
	require.NoError(t, err)
	require.Equal(t, sample(), got)
	require.Equal(t, bson.Timestamp{T: 1700000000, I: 1}, got.Position.Timestamp())

	written, err := got.Encode()
	require.NoError(t, err)
	require.JSONEq(t, string(stored), string(written))
}

func TestABareTokenOpensAsUsersSaveIt(t *testing.T) {
	for _, stored := range []string{
		`{"_data":"` + token + `"}`,
		"\uFEFF{\r\n  \"_data\": \"" + token + "\"\r\n}\r\n",
		`{"_data":"` + string(bytes.ToLower([]byte(token))) + `"}`,
		`{"_data":"` + token + `","_typeBits":{"$binary":{"base64":"QA==","subType":"00"}}}`,
	} {
		got, err := Decode([]byte(stored))
		require.NoError(t, err, stored)
		require.Equal(t, &Checkpoint{State: State{Position: token}}, got)
	}
}

func TestWhatIsNoCheckpointIsRefused(t *testing.T) {
	const head = `{"version":1,"_data":"` + token + `"`
	for stored, cause := range map[string]string{
		``:                            "empty or cut short",
		"\x00\x00":                    "empty or cut short",
		head:                          "empty or cut short",
		`garbage`:                     "not a JSON object",
		`null`:                        "not a resume token",
		`{}`:                          "not a resume token",
		`{"_data":"82"}`:              "not a resume token",
		`{"_data":"` + token + `"} x`: "not a checkpoint",
		`{"version":2,"_data":7}`:     "needs a newer release",
		head + `}`:                    "names no database",
		head + `,"database":"d","copies":[{"collection":"c","reason":"whim"}]}`:                           `"c" is malformed`,
		head + `,"database":"d","copies":[{"collection":"c","reason":"gap","ranges":[{"from":"AA=="}]}]}`: `"c" is malformed`,
	} {
		_, err := Decode([]byte(stored))
		require.ErrorContains(t, err, cause, stored)
	}
}

func FuzzDecode(f *testing.F) {
	stored, err := sample().Encode()
	require.NoError(f, err)
	f.Add(stored)
	f.Add([]byte(`{"_data":"` + token + `"}`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		c, err := Decode(stored)
		if err != nil {
			return
		}
		require.NotEmpty(t, c.Position)
		c.Database = "shop"
		written, err := c.Encode()
		if err != nil {
			return // a year that RFC 3339 cannot write
		}
		again, err := Decode(written)
		require.NoError(t, err)
		rewritten, err := again.Encode()
		require.NoError(t, err)
		require.Equal(t, written, rewritten)
	})
}
