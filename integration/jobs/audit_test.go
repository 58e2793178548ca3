package jobs

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

const audit = "audit"

type entry struct {
	FieldID    string          `json:"fieldId"`
	FieldValue json.RawMessage `json:"fieldValue"`
	UpdatedBy  string          `json:"updatedBy"`
	UpdatedAt  time.Time       `json:"updatedAt"`
	Partial    bool            `json:"partial"`
}

// auditAPI is a running audit-api.yaml.
type auditAPI struct {
	t *testing.T
	*harness.Process
}

func serveAudit(t *testing.T, db *harness.Database, settings ...string) auditAPI {
	api := auditAPI{t, example(t, db, "audit-api.yaml", settings...)}
	api.Start()
	return api
}

func (a auditAPI) get(key, path, query string) reply {
	return send(a.t, http.MethodGet, fmt.Sprintf("http://%s/auditrecords/%s/%s?%s", a.Address(), url.PathEscape(key), url.PathEscape(path), query), nil, "")
}

// trail follows the pages to the end, and gives each entry as "value by user", newest first.
func (a auditAPI) trail(key, path, query string) (lines []string) {
	a.t.Helper()
	for cursor := ""; ; {
		r := a.get(key, path, query+"&cursor="+cursor)
		require.Equal(a.t, http.StatusOK, r.status, r.body)
		var entries []entry
		require.NoError(a.t, json.Unmarshal([]byte(r.body), &entries))
		for _, e := range entries {
			require.Equal(a.t, path, e.FieldID)
			require.WithinDuration(a.t, time.Now(), e.UpdatedAt, time.Hour)
			require.False(a.t, e.Partial)
			lines = append(lines, string(e.FieldValue)+" by "+e.UpdatedBy)
		}
		if cursor = r.header.Get("Next-Cursor"); cursor == "" {
			return lines
		}
	}
}

func TestEachChangeHasOneAuditRecordDespiteKills(t *testing.T) {
	db := newDatabase(t)
	changes := countUnderKills(t, db, "audit-watch.yaml", audit, bson.M{"operationType": "delete"})
	require.Equal(t, changes, count(t, db, audit, bson.M{}))
	require.Equal(t, changes, count(t, db, audit, bson.M{
		"_id._data": bson.M{"$regex": "^82"}, "database": db.Name(), "collection": "orders", "documentKey": bson.M{"_id": 1},
	}))

	want := []string{"null by "}
	for n := changes - 2; n > 0; n-- {
		want = append(want, fmt.Sprintf("%d by user%[1]d", n))
	}
	api := serveAudit(t, db)
	db.Run(`{"profile": 2}`)
	require.Equal(t, append(want, "0 by "), api.trail("1", "n", "limit=50"))

	queries := bson.M{"ns": db.Name() + "." + audit}
	require.Positive(t, count(t, db, "system.profile", queries))
	queries["$or"] = bson.A{bson.M{"keysExamined": bson.M{"$gt": 120}}, bson.M{"docsExamined": bson.M{"$gt": 120}}, bson.M{"hasSortStage": true}}
	require.Zero(t, count(t, db, "system.profile", queries), "a page reads about as much as it lists")
}

func TestALaterEditorIsNeverBlamed(t *testing.T) {
	for _, mode := range []string{"update_lookup", "when_available"} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			watch := example(t, db, "audit-watch.yaml", "input.mongodb_cdc.full_document="+mode, "input.mongodb_cdc.lease=1s")
			if db.Server.AtLeast(6, 0) {
				db.Run(`{"create": "orders", "changeStreamPreAndPostImages": {"enabled": true}}`)
			} else if mode == "when_available" {
				watch.Launch()
				watch.WaitLog("level=error", "6.0")
				return
			}
			watch.Start()
			watch.Kill()
			db.Insert("orders", `{"_id": 1, "n": 0, "updatedBy": "clerk"}`, `{"_id": 2, "n": 0, "updatedBy": "clerk"}`)
			db.Update("orders", `{"_id": 1}`, `{"$set": {"n": 1, "updatedBy": "clerk"}}`)
			db.Update("orders", `{"_id": 1}`, `{"$set": {"n": 2, "updatedBy": "manager"}}`)
			db.Delete("orders", `{"_id": 2}`)
			watch.Start()
			waitCount(t, db, audit, bson.M{}, 5)

			repeatedUser := map[string]string{"update_lookup": "", "when_available": "clerk"}[mode]
			api := serveAudit(t, db)
			require.Equal(t, []string{"2 by manager", "1 by " + repeatedUser, "0 by clerk"}, api.trail("1", "n", ""))
			require.Equal(t, []string{"null by ", "0 by clerk"}, api.trail("2", "n", ""))
		})
	}
}

func TestACopyGivesTheTrailItsStart(t *testing.T) {
	db := newDatabase(t)
	db.Insert("orders", `{"_id": 1, "a": {"x": 1}, "b": 1, "updatedBy": "clerk"}`)
	example(t, db, "audit-watch.yaml", "input.mongodb_cdc.stream_snapshot=true", "input.mongodb_cdc.control_events=true").Start()
	waitCount(t, db, audit, bson.M{"operationType": "snapshot_end"}, 1)
	db.Update("orders", `{}`, `{"$set": {"a.y": 2, "updatedBy": "manager"}}`)
	db.Replace("orders", `{}`, `{"a": {"x": 1, "y": 2}, "b": 1, "updatedBy": "robot"}`)
	waitCount(t, db, audit, bson.M{"trail": bson.M{"$exists": true}}, 3)

	api := serveAudit(t, db)
	require.Equal(t, []string{`{"x":1,"y":2} by manager`, `{"x":1} by `}, api.trail("1", "a", ""))
	require.Equal(t, []string{`1 by `}, api.trail("1", "b", ""))
}

func TestAnIDThatChangesItsTypeIsOneChangeInOneTrail(t *testing.T) {
	db := newDatabase(t)
	example(t, db, "audit-watch.yaml").Start()
	db.Insert("orders", `{"_id": {"$numberLong": "7"}, "n": 1, "updatedBy": "clerk"}`)
	db.Replace("orders", `{}`, `{"_id": 7.0, "n": 2, "updatedBy": "manager"}`)
	db.Update("orders", `{}`, `{"$set": {"n": 3, "updatedBy": "robot"}}`)
	waitCount(t, db, audit, bson.M{"user": "robot"}, 1)

	require.Equal(t, []string{"3 by robot", "2 by manager", "1 by clerk"}, serveAudit(t, db).trail("7", "n", ""))
	require.Equal(t, 3, count(t, db, audit, bson.M{}))
}

func TestAwkwardDocumentsAreRecordedExactly(t *testing.T) {
	db := newDatabase(t)
	example(t, db, "audit-watch.yaml").Start()
	document, err := bson.Marshal(bson.D{
		{Key: "_id", Value: 1}, {Key: "long", Value: int64(1)}, {Key: "double", Value: 1.0}, {Key: "stamp", Value: bson.Timestamp{T: 1}},
		{Key: "a.b", Value: "dotted"}, {Key: "$price", Value: bson.M{"$date": "2024-01-01T00:00:00Z"}},
		{Key: "ids", Value: bson.A{bson.M{"$oid": "none"}, bson.M{"$numberLong": 1}, bson.M{"empty": bson.Timestamp{}}}},
	})
	require.NoError(t, err)
	db.Insert("orders", bson.Raw(document))
	db.Update("orders", `{}`, bson.A{bson.M{"$replaceWith": bson.M{"$setField": bson.M{"input": "$$ROOT", "field": "a.b", "value": "edited"}}}})
	waitCount(t, db, audit, bson.M{}, 2)

	records := findAll[bson.Raw](t, db, audit, "trail.order")
	require.Equal(t, bson.Raw(document), records[0].Lookup("fullDocument").Document())
	api := serveAudit(t, db, "pipeline.processors.0.mongodb_audit_trail.json_marshal_mode=canonical")
	require.Equal(t, []string{`{"$numberLong":"1"} by `}, api.trail("1", "long", ""))
	require.Equal(t, []string{`"2024-01-01T00:00:00Z" by `}, api.trail("1", "$price.$date", ""))

	literal, nested := api.trail("1", `["a.b"]`, ""), api.trail("1", "a.b", "")
	if db.Server.AtLeast(6, 1) || records[1].Lookup("operationType").StringValue() == "replace" {
		require.Equal(t, []string{`"edited" by `, `"dotted" by `}, literal)
		require.Empty(t, nested)
	} else {
		require.Equal(t, []string{`"edited" by `}, nested, "an older server reports the name as a path")
	}
}

func TestChangesTooLargeOrDeepForARecordStayInTheTrail(t *testing.T) {
	db := newDatabase(t)
	example(t, db, "audit-watch.yaml").Start()
	large := strings.Repeat("x", 16<<20-32<<10)
	const depth = 178
	deep := strings.Repeat(`{"d":`, depth) + `"bottom"` + strings.Repeat(`}`, depth)
	db.Insert("orders", bson.M{"_id": 1, "large": large, "n": 1, "updatedBy": "clerk"}, `{"_id": 2, "deep": `+deep+`}`)
	db.Update("orders", `{"_id": 1}`, `{"$set": {"n": 2, "updatedBy": "manager"}}`)
	waitCount(t, db, audit, bson.M{}, 3)
	require.Equal(t, 2, count(t, db, audit, bson.M{"parts": bson.M{"$exists": true}, "documentKey._id": bson.M{"$exists": true}}))

	api := serveAudit(t, db)
	require.Equal(t, []string{"2 by manager", "1 by clerk"}, api.trail("1", "n", ""))
	require.Equal(t, []string{deep + " by "}, api.trail("2", "deep", ""))
	require.Equal(t, len(large), strings.Count(api.get("1", "large", "").body, "x"))

	db.Delete(audit+"_parts", `{}`)
	require.Equal(t, http.StatusServiceUnavailable, api.get("1", "n", "").status, "a trail with a hole is no answer")
	api.WaitLog("a part of the record is missing")
}
