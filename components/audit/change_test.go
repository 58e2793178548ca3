package audit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

var testRecorder = recorder{userPath: []string{"meta", "by"}, keepDocument: []string{opInsert, opReplace}}

func marshal(t require.TestingT, doc any) bson.Raw {
	raw, err := bson.Marshal(doc)
	require.NoError(t, err)
	return raw
}

// change is the nth change of one document, as mongodb_cdc sends it. rest holds
// the event's other fields in relaxed JSON.
func change(t require.TestingT, n int, operation, rest string) *service.Message {
	var event bson.D
	require.NoError(t, bson.UnmarshalExtJSON(fmt.Appendf(nil, `{"_id": {"_data": "82%016X2B04"}, "operationType": %q,
		"clusterTime": {"$timestamp": {"t": 1700000000, "i": %d}}, "ns": {"db": "shop", "coll": "orders"}, %s "documentKey": {"_id": 1}}`,
		n, operation, n, rest), false, &event))
	body, err := bson.MarshalExtJSON(event, true, false)
	require.NoError(t, err)
	msg := service.NewMessage(body)
	msg.MetaSet("event_id", fmt.Sprint("e", n))
	return msg
}

func TestTheUserComesFromTheChangeOrItsExactImage(t *testing.T) {
	const (
		bob       = `"fullDocument": {"meta": {"by": "bob"}},`
		preImage  = `"fullDocumentBeforeChange": {"meta": {"by": "eve"}},`
		unrelated = `"updateDescription": {"updatedFields": {"n": 1}},`
	)
	for name, c := range map[string]struct{ operation, rest, user string }{
		"insert":                  {opInsert, bob, "bob"},
		"replace":                 {opReplace, bob + preImage, "bob"},
		"update sets it":          {opUpdate, `"updateDescription": {"updatedFields": {"meta.by": "ann"}},` + bob, "ann"},
		"update sets its parent":  {opUpdate, `"updateDescription": {"updatedFields": {"meta": {"by": "ann"}}},`, "ann"},
		"update removes it":       {opUpdate, `"updateDescription": {"removedFields": ["meta.by"]},` + bob, ""},
		"a name with a dot":       {opUpdate, `"updateDescription": {"updatedFields": {"meta.by": "ann"}, "disambiguatedPaths": {"meta.by": ["meta.by"]}},`, ""},
		"looked-up document":      {opUpdate, unrelated + bob, ""},
		"exact image":             {opUpdate, unrelated + bob + preImage, "bob"},
		"pre-image alone":         {opUpdate, unrelated + preImage, ""},
		"delete with a pre-image": {opDelete, preImage, ""},
		"read":                    {opRead, bob, ""},
		"null":                    {opInsert, `"fullDocument": {"meta": {"by": null}},`, ""},
		"number":                  {opInsert, `"fullDocument": {"meta": {"by": 42}},`, "42"},
		"ObjectId":                {opInsert, `"fullDocument": {"meta": {"by": {"$oid": "65a000000000000000000001"}}},`, "65a000000000000000000001"},
	} {
		t.Run(name, func(t *testing.T) {
			r, err := testRecorder.record(change(t, 1, c.operation, c.rest), nil)
			require.NoError(t, err)
			require.Equal(t, c.user, r.User)
		})
	}

	t.Run("another source may pair a lookup with a pre-image", func(t *testing.T) {
		msg := change(t, 1, opUpdate, unrelated+bob+preImage)
		msg.MetaDelete("event_id")
		r, err := testRecorder.record(msg, nil)
		require.NoError(t, err)
		require.Empty(t, r.User)
	})
}

func TestDocumentsAreKeptForTheListedOperations(t *testing.T) {
	const images = `"fullDocument": {"v": "after"}, "fullDocumentBeforeChange": {"v": "before"},`
	others := recorder{keepDocument: []string{opUpdate, opDelete}}
	for _, c := range []struct {
		recorder              recorder
		operation, rest, kept string
		lookedUp              bool
	}{
		{testRecorder, opRead, images, "after", false},
		{testRecorder, opUpdate, images, "", false},
		{testRecorder, opDelete, images, "", false},
		{others, opInsert, images, "", false},
		{others, opUpdate, images, "after", false},
		{others, opUpdate, `"fullDocument": {"v": "later"},`, "later", true},
		{others, opDelete, images, "before", false},
	} {
		r, err := c.recorder.record(change(t, 1, c.operation, c.rest), nil)
		require.NoError(t, err)
		kept, _ := r.Content.FullDocument.Lookup("v").StringValueOK()
		require.Equal(t, c.kept, kept, c)
		require.Equal(t, c.lookedUp, r.LookedUp, c)
	}
}

func TestWhatACopyEmitsIsKnownByItsEventID(t *testing.T) {
	update, err := testRecorder.record(change(t, 7, opUpdate, ""), nil)
	require.NoError(t, err)
	repairedDelete := change(t, 7, opDelete, "")
	repairedDelete.MetaSet("snapshot_reason", "gap")
	for _, msg := range []*service.Message{change(t, 7, opRead, ""), repairedDelete} {
		r, err := testRecorder.record(msg, nil)
		require.NoError(t, err)
		require.Equal(t, idOfEvent("e7"), r.ID)
		require.Greater(t, r.Trail.Order, update.Trail.Order, "a copy follows the changes of its cluster time")
	}
}

func TestAControlEventIsKeptOutsideTheTrail(t *testing.T) {
	msg := service.NewMessage([]byte(`{"seconds":12}`))
	msg.MetaSet("operation", "gap")
	r, err := testRecorder.record(msg, nil)
	require.NoError(t, err)
	require.Equal(t, "gap", r.OperationType)
	require.JSONEq(t, `{"seconds":12}`, r.Description)
	require.Nil(t, r.Trail)
}

func TestWhatIsNoCanonicalChangeIsRefusedWithItsCause(t *testing.T) {
	for body, cause := range map[string]string{
		`{"_id":"a"}`: "document_mode: change_event",
		`[]`:          "document_mode: change_event",
		`{"a":[1]}`:   "json_marshal_mode: canonical",
		`{"a":`:       "not JSON",
	} {
		_, err := testRecorder.record(service.NewMessage([]byte(body)), nil)
		require.ErrorContains(t, err, cause)
	}
}

func TestAHugeResumeTokenStaysOutOfTheRecord(t *testing.T) {
	body, err := change(t, 1, opDelete, "").AsBytes()
	require.NoError(t, err)
	r, err := testRecorder.record(service.NewMessage([]byte(strings.Replace(string(body), "2B04", strings.Repeat("AB", maxKeyBytes), 1))), nil)
	require.NoError(t, err)
	require.Less(t, len(marshal(t, r)), 1024)
}
