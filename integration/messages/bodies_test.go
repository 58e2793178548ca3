package messages_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

const (
	key      = `{"_id":1}`
	inserted = `{"_id":1,"status":"new","note":"ring"}`
	updated  = `{"_id":1,"status":"paid"}`
	replaced = `{"_id":1,"status":"sent"}`
	update   = `{"$set":{"status":"paid"},"$unset":{"note":1}}`
)

// long pads a document: a server describes a pipeline update by its steps only
// where that is shorter than the new value.
var long = strings.Repeat("x", 200)

// live takes the manual's example document through its life.
func live(db *harness.Database, p *harness.Pipeline) harness.Messages {
	return harness.Messages{
		next(p, func() { db.Insert("c", inserted) }),
		next(p, func() { db.Update("c", key, update) }),
		next(p, func() { db.Replace("c", key, replaced) }),
		next(p, func() { db.Delete("c", key) }),
	}
}

func TestBodiesOfEachDocumentMode(t *testing.T) {
	t.Parallel()
	const operations = `{"_id":1,"operations":[{"path":["note"],"type":"unset","value":null},{"path":["status"],"type":"set","value":"paid"}]}`
	for mode, want := range map[string]struct{ bodies, before []string }{
		"update_lookup":       {[]string{inserted, updated, replaced, key}, make([]string, 4)},
		"pre_and_post_images": {[]string{inserted, updated, replaced, replaced}, []string{"", inserted, updated, ""}},
		"partial_update":      {[]string{inserted, operations, replaced, key}, make([]string, 4)},
	} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			db.Insert("c", `{"z":true,"_id":0,"a":1.5}`)
			p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: relaxed, document_mode: `+mode+`}`)
			if !start(t, db, p, mode == "pre_and_post_images") {
				return
			}
			require.Equal(t, `{"_id":0,"z":true,"a":1.5}`, p.Sink.WaitCount(1)[0].Body, "fields are in stored order")

			got := live(db, p)
			require.Equal(t, []string{"insert", "update", "replace", "delete"}, got.Meta("operation"))
			require.Equal(t, want.bodies, got.Bodies())
			require.Equal(t, want.before, got.Meta("document_before"))
			for _, body := range want.bodies {
				require.Contains(t, manual(t), body)
			}
		})
	}
}

func TestAnUpdateOfADocumentThatHasSinceChangedOrGone(t *testing.T) {
	t.Parallel()
	for mode, want := range map[string]struct{ bodies, missing []string }{
		"update_lookup":       {[]string{key, `{"_id":2,"n":2}`, `{"_id":2,"n":2}`}, []string{"true", "", ""}},
		"pre_and_post_images": {[]string{`{"_id":1,"n":1}`, `{"_id":2,"n":1}`, `{"_id":2,"n":2}`}, make([]string, 3)},
	} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			db.Insert("c", key, `{"_id":2}`)
			p := pipeline(db, `{json_marshal_mode: relaxed, document_mode: `+mode+`}`)
			if !start(t, db, p, mode == "pre_and_post_images") {
				return
			}
			p.Stop()
			db.Update("c", `{}`, `{"$set":{"n":1}}`)
			db.Delete("c", key)
			db.Update("c", `{}`, `{"$set":{"n":2}}`)
			p.Start()

			updates := p.Sink.WaitCount(4).Where("operation", "update")
			require.Equal(t, want.bodies, updates.Bodies())
			require.Equal(t, want.missing, updates.Meta("document_missing"))
		})
	}
}

func TestPartialUpdatesRebuildTheDocument(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{document_mode: partial_update}`)
	p.Start()
	db.Insert("c", fmt.Sprintf(`{"_id":1,"pad":%q,"a":{"b":1,"0":{"c":1}},"list":[%[1]q,%[1]q,{"n":1},4,5]}`, long))
	p.Sink.WaitCount(1)

	for _, change := range []any{
		`{"$set":{"a.b":{"$numberLong":"2"},"a.0.c":2,"new.deep.field":null}}`,
		`{"$unset":{"a.b":1,"list.3":1},"$inc":{"list.2.n":1}}`,
		`{"$push":{"list":{"$each":[6,[7]]}}}`,
		`{"$set":{"list.10":"far"}}`,
		`{"$rename":{"new":"renamed"}}`,
		stage(t, `{"$set":{"list":{"$concatArrays":[{"$slice":["$list",2]},["last"]]}}}`),
		`{"$pop":{"list":-1}}`,
	} {
		require.Equal(t, "update", next(p, func() { db.Update("c", key, change) }).Operation())
		require.NoError(t, p.Replica.Diff("c"), change)
	}
	require.Contains(t, p.Sink.Messages()[6].Body, `{"path":["list"],"type":"truncatedArray","value":3}`)
}

func TestAPartialUpdateOfANameWithADot(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{document_mode: partial_update, json_marshal_mode: relaxed}`)
	p.Start()
	next(p, func() { db.Insert("c", `{"_id":1,"hosts":{"pad":"`+long+`","example.com":1}}`) })
	got := next(p, func() {
		db.Update("c", key, stage(t, `{"$set":{"hosts":{"$setField":{"input":"$hosts","field":"example.com","value":2}}}}`))
	})

	if db.Server.AtLeast(6, 1) {
		require.Equal(t, `[{"path":["hosts","example.com"],"type":"set","value":2}]`, member(t, got.Body, "operations")) //nolint:testifylint // Byte for byte.
	} else {
		require.Equal(t, `[{"path":["hosts","example","com"],"type":"set","value":2}]`, member(t, got.Body, "operations")) //nolint:testifylint // Byte for byte.
	}
}

func TestChangeEvents(t *testing.T) {
	t.Parallel()
	images := []string{"", inserted, updated, replaced}
	for fullDocument, want := range map[string]struct {
		afterUpdate string
		before      []string
	}{
		"default":        {"", make([]string, 4)},
		"update_lookup":  {updated, make([]string, 4)},
		"when_available": {updated, images},
		"required":       {updated, images},
	} {
		t.Run(fullDocument, func(t *testing.T) {
			db := newDatabase(t)
			db.Insert("c", `{"_id":1,"old":true}`)
			p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: relaxed, document_mode: change_event, full_document: `+fullDocument+`}`)
			if !start(t, db, p, want.before[1] != "") {
				return
			}
			read := p.Sink.WaitCount(1)[0]
			require.Equal(t, `{"_id":1,"old":true}`, member(t, read.Body, "fullDocument"))
			next(p, func() { db.Delete("c", key) })

			got := live(db, p)
			for i, after := range []string{inserted, want.afterUpdate, replaced, ""} {
				require.Equal(t, after, member(t, got[i].Body, "fullDocument"), got[i])
				require.Equal(t, want.before[i], member(t, got[i].Body, "fullDocumentBeforeChange"), got[i])
			}
			require.Equal(t, `{"status":"paid"}`, member(t, got[1].Body, "updateDescription", "updatedFields")) //nolint:testifylint // Byte for byte.
			require.Equal(t, `["note"]`, member(t, got[1].Body, "updateDescription", "removedFields"))
			for _, m := range append(got, read) {
				require.Equal(t, `"`+m.Operation()+`"`, member(t, m.Body, "operationType"))
				require.Equal(t, `{"db":"`+db.Name()+`","coll":"c"}`, member(t, m.Body, "ns"))
				require.Equal(t, key, member(t, m.Body, "documentKey"))
				require.Equal(t, m.Meta["operation_time"], member(t, m.Body, "clusterTime"))
				require.NotEmpty(t, member(t, m.Body, "_id", "_data"))
			}
		})
	}
}

func TestChangeEventsOfACollectionWithoutImages(t *testing.T) {
	db := newDatabase(t)
	db.Insert("bare", inserted)
	p := pipeline(db, `{collections: [bare], document_mode: change_event, full_document: when_available}`)
	if !start(t, db, p, true) {
		return
	}
	got := next(p, func() { db.Update("bare", key, update) })
	require.Equal(t, "null", member(t, got.Body, "fullDocument"))
	require.Equal(t, "null", member(t, got.Body, "fullDocumentBeforeChange"))

	requireRefused(t, pipeline(db, `{collections: [bare], document_mode: change_event, full_document: required}`), "bare", "collMod")
	require.ErrorContains(t, pipeline(db, `{full_document: required}`).Launch(), "applies only to document_mode: change_event")
}
