package jobs

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// The reference reads the whole document after each change and compares.
func TestTrailsMatchTheDocumentsOwnHistory(t *testing.T) {
	db := newDatabase(t)
	example(t, db, "audit-watch.yaml").Start()
	paths := []string{
		"a", "a.x", "a.y", "items", "items.0", "items.1", "items.2", "items.0.codes", "items.0.codes.0", "items.0.codes.1", "items.1.codes.0",
	}
	// The padding makes the server report a pipeline as a difference, not as a replace.
	pad := strings.Repeat("p", 100)
	whole := `{"_id": 1, "a": {"x": #}, "items": [{"pad": "` + pad + `", "codes": [#, #], "tags": []}, {"codes": [#]}], "updatedBy": "@"}`
	updates := []string{
		`{"$set": {"a.x": #, "updatedBy": "@"}}`,
		`{"$set": {"a.y": #, "updatedBy": "@"}}`,
		`{"$set": {"a": {"x": #}, "updatedBy": "@"}}`,
		`{"$set": {"items.0.codes.0": #, "updatedBy": "@"}}`,
		`{"$set": {"items.0.tags.3": #, "updatedBy": "@"}}`,
		`{"$set": {"items.1": {"codes": [#]}, "updatedBy": "@"}}`,
		`{"$unset": {"a": 1}, "$set": {"updatedBy": "@"}}`,
		`{"$unset": {"a.y": 1, "items.0.codes.1": 1}, "$set": {"updatedBy": "@"}}`,
		`{"$push": {"items": {"codes": [#]}}, "$set": {"updatedBy": "@"}}`,
		`{"$pop": {"items.0.codes": -1}, "$set": {"updatedBy": "@"}}`,
		`[{"$set": {"items": {"$slice": ["$items", 1]}, "updatedBy": "@"}}]`,
	}
	random := rand.New(rand.NewPCG(11, 13))
	want, last := map[string][]string{}, map[string]bson.RawValue{}
	const changes = 150
	var document bson.Raw
	for n := range changes {
		user := fmt.Sprint("user", n)
		fill := func(template string) string {
			for strings.Contains(template, "#") {
				template = strings.Replace(template, "#", fmt.Sprint(random.IntN(2)), 1)
			}
			return strings.Replace(template, "@", user, 1)
		}
		switch kind := random.IntN(20); {
		case document == nil:
			db.Insert("orders", fill(whole))
		case kind == 0:
			db.Delete("orders", `{}`)
			user = ""
		case kind < 4:
			db.Replace("orders", `{}`, fill(whole))
		default:
			var update struct{ U any }
			require.NoError(t, bson.UnmarshalExtJSON([]byte(`{"u":`+fill(updates[random.IntN(len(updates))])+`}`), false, &update))
			db.Update("orders", `{}`, update.U)
		}
		var err error
		if document, err = db.Collection("orders").FindOne(t.Context(), bson.M{}).Raw(); !errors.Is(err, mongo.ErrNoDocuments) {
			require.NoError(t, err)
		}
		for _, path := range paths {
			value, text := document.Lookup(strings.Split(path, ".")...), []byte("null")
			if !value.IsZero() {
				text, err = extjson.AppendValue(nil, value, extjson.Relaxed)
				require.NoError(t, err)
			}
			if !value.Equal(last[path]) {
				want[path], last[path] = slices.Insert(want[path], 0, string(text)+" by "+user), value
			}
		}
	}
	waitCount(t, db, audit, bson.M{}, changes)
	require.Positive(t, count(t, db, audit, bson.M{"updateDescription.truncatedArrays.0": bson.M{"$exists": true}}))

	api := serveAudit(t, db)
	for _, path := range paths {
		require.NotEmpty(t, want[path], path)
		require.Equal(t, want[path], api.trail("1", path, "limit=7"), path)
	}
}

func TestKeysFindTheirOwnDocument(t *testing.T) {
	db := newDatabase(t)
	example(t, db, "audit-watch.yaml", "input.mongodb_cdc.collection_patterns=invoices").Start()
	const hex = "65a000000000000000000001"
	ids := map[string]string{ // a key in a URL, and the _id that it is to find
		"65a000000000000000000002":  `{"$oid": "65a000000000000000000002"}`,
		"65a000000000000000000003":  `"65a000000000000000000003"`,
		`{"$oid":"` + hex + `"}`:    `{"$oid": "` + hex + `"}`,
		`"` + hex + `"`:             `"` + hex + `"`,
		`7`:                         `{"$numberLong": "7"}`,
		`8`:                         `"8"`,
		`"123"`:                     `"123"`,
		`{"_id":123}`:               `123`,
		`{"a":1,"b":"x"}`:           `{"a": 1, "b": "x"}`,
		"a/b c?d%2Fé\n":             `"a/b c?d%2Fé\n"`,
		`"http:\u002f\u002fx"`:      `"http://x"`,
		`{"$numberDecimal":"1.50"}`: `1.5`,
		"home":                      `"home"`,
		"/home":                     `"/home"`,
		"home/":                     `"home/"`,
		"x/../home":                 `"x/../home"`,
	}
	for _, id := range ids {
		db.Insert("orders", fmt.Sprintf(`{"_id": %s, "v": 1, "updatedBy": %q}`, id, id))
	}
	db.Insert("orders", `{"_id": "both", "v": "order"}`)
	db.Insert("invoices", `{"_id": "both", "v": "invoice"}`)
	waitCount(t, db, audit, bson.M{}, len(ids)+2)

	api := serveAudit(t, db)
	for key, id := range ids {
		require.Equal(t, []string{"1 by " + id}, api.trail(key, "v", ""), key)
	}
	require.Equal(t, []string{`"invoice" by `}, api.trail("both", "v", "collection=invoices"))
	for _, r := range []reply{api.get("nobody", "v", ""), api.get("7", "nothing", ""), api.get(`{"$ne":null}`, "v", "audit_status=500")} {
		require.Equal(t, http.StatusOK, r.status)
		require.Equal(t, "[]", r.body)
	}
	for cause, r := range map[string]reply{
		`{\"_id\":\"123\"} with`: api.get("123", "v", ""),
		"fits 2 documents":       api.get(hex, "v", ""),
		"collection=invoices":    api.get("both", "v", ""),
		"not valid JSON":         api.get("{", "v", ""),
		"fieldPath":              api.get("7", "a..b", ""),
		"limit":                  api.get("7", "v", "limit=0"),
		"collection: a cookie":   send(t, http.MethodGet, "http://"+api.Address()+"/auditrecords/7/v", http.Header{"Cookie": {"theme=dark; collection=summer"}}, ""),
	} {
		require.Equal(t, http.StatusBadRequest, r.status, cause)
		require.Contains(t, r.body, cause)
	}
}

func TestOneIDOnTwoShardsHasTwoTrails(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.TwoShards)
	elsewhere := harness.NewDatabase(t, harness.OneMember)
	example(t, db, "audit-watch.yaml", "output.mongodb_audit.url="+elsewhere.Server.URL(), "output.mongodb_audit.database="+elsewhere.Name()).Start()
	db.Insert("orders", `{"_id": 1, "region": "eu", "v": "unsharded"}`)
	waitCount(t, elsewhere, audit, bson.M{}, 1)

	namespace := db.Name() + ".orders"
	db.Run(`{"createIndexes": "orders", "indexes": [{"key": {"region": 1}, "name": "region"}]}`)
	db.Admin(bson.M{"enableSharding": db.Name()})
	db.Admin(fmt.Sprintf(`{"shardCollection": %q, "key": {"region": 1}}`, namespace))
	db.Admin(fmt.Sprintf(`{"split": %q, "middle": {"region": "m"}}`, namespace))
	for i, region := range []string{"eu", "us"} {
		db.MoveChunk("orders", fmt.Sprintf(`{"region": %q}`, region), localserver.ShardNames()[i])
	}
	db.Update("orders", `{"region": "eu"}`, `{"$set": {"v": "sharded"}}`)
	db.Insert("orders", `{"_id": 2, "region": "eu", "v": "west"}`, `{"_id": 2, "region": "us", "v": "east"}`)
	waitCount(t, elsewhere, audit, bson.M{}, 4)

	api := serveAudit(t, elsewhere)
	require.Equal(t, []string{`"sharded" by `, `"unsharded" by `}, api.trail("1", "v", ""))
	require.Equal(t, http.StatusBadRequest, api.get("2", "v", "").status)
	require.Equal(t, []string{`"east" by `}, api.trail(`{"_id":2,"region":"us"}`, "v", ""))
}
