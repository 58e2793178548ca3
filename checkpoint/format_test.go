package checkpoint

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

const data = "826553F100000000012B0429296E1404"

func bound[T int64 | string | bson.Binary](id T) cdc.Bound {
	raw, err := bson.Marshal(bson.D{{Key: "_id", Value: id}})
	if err != nil {
		panic(err)
	}
	return raw
}

func inShop(name string) cdc.Namespace { return cdc.Namespace{Database: "shop", Collection: name} }

// sample is what testdata/v1.json holds: a repair, a first copy and a backfill, each unfinished.
func sample() State {
	orders, users := inShop("orders"), inShop("users")
	return State{
		Head: Head{
			Position: data, Scope: Scope{Database: "shop", Patterns: []string{"logs_.*"}}, Backfills: []string{"first"}, Repairs: 1,
			Jobs:      []Job{{JobID: JobID{Kind: CheckKeys}, Reason: cdc.Gap}},
			LastEvent: Event{ID: "AAECAwQFBgcICQoLDA0ODw", Operation: "update"},
		},
		Collections: map[cdc.Namespace]Collection{
			orders: {Status: Confirmed, UUID: "b2xk", Jobs: []Job{{
				JobID: JobID{Namespace: orders, Kind: Copy}, Reason: cdc.Gap, Since: 1699990000,
				Plan: Plan{Started: cdc.Time{T: 1700000000, I: 1}, UUID: "bmV3", Done: 7, Estimated: 20, Ranges: []cdc.Range{
					{Finished: true},
					{From: bound(int64(1<<53 + 1)), Past: true, To: bound("$\xdc")},
					{From: bound(bson.Binary{Subtype: 3, Data: []byte("0123456789abcdef")})},
				}},
			}}},
			users: {Status: Unconfirmed, Jobs: []Job{
				{JobID: JobID{Namespace: users, Kind: Copy}, Reason: cdc.Initial, First: true},
				{JobID: JobID{Namespace: users, Kind: Copy, Backfill: "second"}, Reason: cdc.Backfill, Filter: "9f"},
			}},
		},
	}
}

func open(t testing.TB, file string) (*Checkpoint, []byte) {
	t.Helper()
	stored, err := os.ReadFile(file)
	require.NoError(t, err)
	c, err := Decode(stored)
	require.NoError(t, err)
	return c, stored
}

// rewritten returns the main entry that a store writes for a checkpoint.
func rewritten(t testing.TB, c *Checkpoint) []byte {
	t.Helper()
	cache := newTearingCache()
	update := whole(&c.State)
	update.Schemas = c.Schemas
	require.NoError(t, NewStore(cache, "key").Save(t.Context(), c.Written, update))
	return cache.entries["key"]
}

// Every later release must open the files of testdata as they stand.
func TestVersion1Opens(t *testing.T) {
	got, _ := open(t, "testdata/v1.json")
	require.Equal(t, sample(), got.State)
	require.Equal(t, time.Date(2023, 11, 14, 22, 13, 25, 0, time.UTC), got.Written)
	require.Equal(t, []byte("opaque"), got.PackedSchemas)
	require.Equal(t, cdc.Time{T: 1700000000, I: 1}, got.Position.Timestamp())

	migrated, err := Decode(rewritten(t, got))
	require.NoError(t, err)
	require.Equal(t, sample(), migrated.State)
}

func TestVersion2Opens(t *testing.T) {
	want := sample()
	want.Position += ".40"
	want.Aliases = cdc.Aliases{{Name: "users", Namespace: inShop("archive"), UUID: "b25jZQ", Since: cdc.Time{T: 1699999999, I: 2}}}
	got, stored := open(t, "testdata/v2.json")
	require.Equal(t, want, got.State)
	require.Equal(t, map[cdc.Namespace][]byte{inShop("orders"): []byte("opaque")}, got.Schemas)
	require.JSONEq(t, string(stored), string(rewritten(t, got)))
}

func TestVersion2OpensWithKeysAndRequests(t *testing.T) {
	orders, at := inShop("orders"), cdc.Time{T: 1700000000, I: 1}
	want := State{
		Head: Head{
			Position: data, Scope: Scope{DatabasePatterns: []string{"sho."}, Names: []string{"orders"}}, Requests: 4, Rewound: true, RestoredAt: at, FilteredAt: at, Shards: []string{"east", "west"},
			Aliases:   cdc.Aliases{{Name: "users", UUID: "b25jZQ", Since: at, Dropped: true}},
			LastEvent: Event{ID: "AAECAwQFBgcICQoLDA0ODw", Operation: "update", Time: at},
			Jobs:      []Job{{JobID: JobID{Kind: SweepKeys}, Reason: cdc.Gap, Plan: Plan{Started: at, Piece: 3, LastPiece: 5, Done: 10, Estimated: 40}}},
			Doubts:    Doubts{MissingDeletes: time.Unix(1699990000, 0).UTC(), FormerUUIDs: []cdc.UUID{"Z29uZQ"}, Accepted: true},
			Keys: Keys{
				Status: Building, Oldest: 1, First: cdc.Mark{Piece: 2, Keys: 20, Bytes: 160}, End: cdc.Mark{Piece: 5, Keys: 60, Bytes: 480},
				Stale: 7, CopiedBy: at, LateUntil: at, Relist: true, Left: NameSet(nil).With(inShop("users")), Lossy: true,
			},
		},
		Collections: map[cdc.Namespace]Collection{orders: {
			Status: Confirmed, UUID: "b2xk", Key: []string{"zone", "_id"}, Filter: "9f", Sweep: Sweep{Reason: cdc.Rekeyed, Running: true}, RekeyedAt: at, Ahead: true,
			Jobs: []Job{{JobID: JobID{Namespace: orders, Kind: Copy, Request: 4}, Reason: cdc.Backfill, Listed: "b2xk", Query: bound("a")}},
		}},
	}
	got, stored := open(t, "testdata/v2-keys.json")
	require.Equal(t, want, got.State)
	require.JSONEq(t, string(stored), string(rewritten(t, got)))
}

func TestABareTokenOpensAsUsersSaveIt(t *testing.T) {
	for _, stored := range []string{
		`{"_data":"` + data + `"}`,
		"\uFEFF{\r\n  \"_data\": \"" + data + "\"\r\n}\r\n",
		`{"_data":"` + string(bytes.ToLower([]byte(data))) + `"}`,
	} {
		got, err := Decode([]byte(stored))
		require.NoError(t, err, stored)
		require.Zero(t, got.Version)
		require.Equal(t, Head{Position: data}, got.Head)
	}
	got, err := Decode([]byte(`{"_data":"` + data + `","_typeBits":{"$binary":{"base64":"QA==","subType":"00"}}}`))
	require.NoError(t, err)
	require.Equal(t, cdc.Position(data+".40"), got.Position)
}

func TestWhatIsNoCheckpointIsRefused(t *testing.T) {
	const head = `{"version":1,"_data":"` + data + `"`
	const second = `{"version":2,"database":"d","_data":"` + data + `"`
	for stored, cause := range map[string]string{
		``:                           "empty or cut short",
		"\x00\x00":                   "empty or cut short",
		head:                         "empty or cut short",
		second + `}"x":1}`:           "the end of another write",
		second + "}\n# put back\n":   "not a checkpoint",
		`garbage`:                    "not a JSON object",
		`null`:                       "not a resume token",
		`{}`:                         "not a resume token",
		`{"_data":"82"}`:             "not a resume token",
		`{"_data":"` + data + `"} x`: "not a checkpoint",
		`{"version":3,"_data":7}`:    "needs a newer release",
		second + `,"novelty":1}`:     "needs a newer release",
		second + `,"collections":{"d.c":{"status":"odd"}}}`:   `"c" is malformed`,
		second + `,"collections":{"c":{"status":"awaited"}}}`: "is not database.collection",
		second + `,"jobs":[{"kind":"copy","reason":"gap"}]}`:  "jobs is malformed",
		head + `}`: "names no database",
		head + `,"database":"d","copies":[{"collection":"c","reason":"whim"}]}`:                           `"c" is malformed`,
		head + `,"database":"d","copies":[{"collection":"c","reason":"gap","ranges":[{"from":"AA=="}]}]}`: `"c" is malformed`,
	} {
		_, err := Decode([]byte(stored))
		require.ErrorContains(t, err, cause, stored)
	}
}

func FuzzDecode(f *testing.F) {
	for _, file := range []string{"testdata/v1.json", "testdata/v2.json", "testdata/v2-keys.json"} {
		_, stored := open(f, file)
		f.Add(stored)
	}
	f.Add([]byte(`{"_data":"` + data + `"}`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		c, err := Decode(stored)
		if err != nil {
			return
		}
		require.NotEmpty(t, c.Position)
		c.Database, c.Written = "shop", time.Unix(0, 0)
		written := rewritten(t, c)
		again, err := Decode(written)
		require.NoError(t, err)
		if len(again.parts.Versions) == 0 {
			require.Equal(t, written, rewritten(t, again))
		}
	})
}
