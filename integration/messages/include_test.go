package messages_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestFieldsThatAreNotIncludedAppearNowhere(t *testing.T) {
	t.Parallel()
	person := func(id int) string {
		return fmt.Sprintf(`{"_id":%d,"pad":%q,"secret":"secret","profile":{"secret":["secret%[2]s","secret"],"name":"kept"},
			"cards":[{"secret":"secret","kind":"kept"},"secret",[{"secret":"secret"}]]}`, id, long)
	}
	for _, mode := range []string{"update_lookup", "pre_and_post_images", "partial_update", "change_event", "change_event, full_document: required"} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			db.Run(`{"collMod":"c","validationAction":"warn","validator":{"$jsonSchema":{"required":["secret"],"properties":{
				"secret":{"bsonType":"string"},"cards":{"items":{"properties":{"secret":{"bsonType":"string"}}}}}}}}`)
			db.Insert("c", person(1))
			p := pipeline(db, `{include_fields: {"*": [pad], c: [profile.name, cards.kind]}, stream_snapshot: true, json_marshal_mode: relaxed, document_mode: `+mode+`}`)
			if !start(t, db, p, strings.Contains(mode, "images") || strings.HasSuffix(mode, "required")) {
				return
			}
			require.Contains(t, p.Sink.WaitCount(1)[0].Body, `"profile":{"name":"kept"},"cards":[{"kind":"kept"},null,[{}]]`)

			const first = `{"_id":1}`
			for _, change := range []any{
				`{"$set":{"secret":"secret 2","profile.secret.1":"secret 2","new secret":1}}`,
				stage(t, `{"$set":{"profile.secret":{"$slice":["$profile.secret",1]}}}`),
				`{"$set":{"cards.0.secret":"secret 3","cards.0.kind":"kept 3","cards.1":"secret 3"}}`,
				`{"$push":{"cards":{"secret":"secret 4","kind":"kept 4"}}}`,
				`{"$push":{"cards":"secret 5"}}`,
				`{"$set":{"profile":"secret 6"}}`,
				`{"$rename":{"pad":"secret"}}`,
				`{"$unset":{"secret":1,"cards.0.secret":1}}`,
			} {
				next(p, func() { db.Update("c", first, change) })
			}
			if !strings.HasPrefix(mode, "change_event") {
				want := harness.Doc(t, `{"_id":1,"profile":null,"cards":[{"kind":"kept 3"},null,[{}],{"kind":"kept 4"},null]}`)
				require.Equal(t, []string{want.String()}, held(p), "a replica has all the rest")
			}
			next(p, func() { db.Replace("c", first, person(1)) })
			next(p, func() { db.Delete("c", first) })
			next(p, func() { db.Insert("c", person(1)) })
			if db.Server.AtLeast(6, 1) {
				got := next(p, func() { db.Update("c", first, `{"$set":{"profile.4111.name":"secret"}}`) })
				require.NotContains(t, got.Body, "4111", "a number that is a name is no index")
			}
			requireNoSecret(t, p)
		})
	}
}

func TestAnAllowListFollowsACollectionAndItsSampleThroughARename(t *testing.T) {
	db := newDatabase(t)
	db.Fill("users", 20, func(i int) any { return bson.M{"_id": i, "name": "kept", "secret": "secret"} })
	p := pipeline(db, `{collections: null, collection_patterns: ['users.*'], stream_snapshot: true, read_batch_size: 5, include_fields: {users: [name]}}`)
	p.Start()
	p.WaitCopied()
	p.Stop()
	db.Admin(fmt.Sprintf(`{"renameCollection":"%s.users","to":"%[1]s.users_old"}`, db.Name()))
	p.Start()
	moved := p.Sink.WaitCount(40).Where("collection", "users_old")
	require.Equal(t, []string{"{_id:INT32 name:STRING?}"}, history(t, moved))
	requireNoSecret(t, p)
}

func TestAnErrorQuotesNoValueThatIsNotIncluded(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"pin":"secret"}`)
	p := pipeline(db, `{include_fields: {c: []}, backfills: [{id: b, collection: c, filter: '{"$expr": {"$toInt": "$pin"}}'}]}`)
	require.NoError(t, p.Launch())
	p.WaitLog("ConversionFailure")
	requireNoSecret(t, p)
}
