package messages_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/schematest"
)

// Every excluded name and value in these tests holds the word "secret", and nothing else does.
const exclusions = `{exclude_fields: {"*": [secret], c: [profile.secret, cards.secret, codes.0]}}`

func requireNoSecret(t *testing.T, p *harness.Pipeline) {
	t.Helper()
	for _, m := range p.Sink.Messages() {
		require.NotContains(t, fmt.Sprint(m.Body, m.Meta, m.Schema), "secret")
	}
	require.NotContains(t, p.Logs(), "secret")
}

// held returns the documents of the pipeline's replica.
func held(p *harness.Pipeline) (docs []string) {
	p.Replica.Forget("c", func(doc bson.Raw) bool {
		docs = append(docs, doc.String())
		return false
	})
	return docs
}

func TestExcludedFieldsAppearNowhere(t *testing.T) {
	t.Parallel()
	person := func(id int) string {
		return fmt.Sprintf(`{"_id":%d,"pad":%q,"secret":"secret","profile":{"secret":["secret%[2]s","secret"],"name":"kept"},
			"cards":[{"secret":"secret","kind":"kept"},[{"secret":"secret"}]],"codes":["secret","kept"]}`, id, long)
	}
	for _, mode := range []string{
		"update_lookup", "pre_and_post_images", "partial_update",
		"change_event, full_document: default", "change_event, full_document: update_lookup",
		"change_event, full_document: when_available", "change_event, full_document: required",
	} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			db.Run(`{"collMod":"c","validationAction":"warn","validator":{"$jsonSchema":{"required":["secret"],"properties":{
				"secret":{"bsonType":"string"},"cards":{"items":{"properties":{"secret":{"bsonType":"string"}}}}}}}}`)
			db.Insert("c", person(1))
			p := pipeline(db, exclusions)
			p.Set(`{stream_snapshot: true, backfills: [{id: again, collection: c}], json_marshal_mode: relaxed, document_mode: ` + mode + `}`)
			if !start(t, db, p, strings.Contains(mode, "images") || strings.HasSuffix(mode, "available") || strings.HasSuffix(mode, "required")) {
				return
			}
			require.ElementsMatch(t, []string{"initial", "backfill"}, p.Sink.WaitCount(2).Meta("snapshot_reason"))

			const second = `{"_id":2}`
			got := next(p, func() { db.Insert("c", person(2)) })
			require.Contains(t, got.Body, `"profile":{"name":"kept"},"cards":[{"kind":"kept"},[{}]],"codes":[null,"kept"]`)
			for _, change := range []any{
				`{"$set":{"secret":"secret 2","profile.secret.1":"secret 2"}}`,
				stage(t, `{"$set":{"profile.secret":{"$slice":["$profile.secret",1]}}}`),
				`{"$set":{"profile":{"secret":"secret 3","name":"kept 3"}}}`,
				`{"$set":{"cards.0.secret":"secret 4","cards.1.0.secret":"secret 4","codes.0":"secret 4"}}`,
				`{"$set":{"cards.0":{"secret":"secret 5","kind":"kept 5"}}}`,
				`{"$push":{"cards":{"secret":"secret 6","kind":"kept 6"}}}`,
				`{"$push":{"cards":{"$each":[{"secret":"secret 7"}],"$position":0}}}`,
				`{"$unset":{"secret":1,"cards.0.secret":1,"codes":1}}`,
				`{"$rename":{"pad":"secret"}}`,
				`{"$set":{"codes":[]}}`,
				`{"$push":{"codes":"secret 8"}}`,
				`{"$unset":{"cards":1}}`,
				`{"$set":{"cards.0.secret":"secret 9"}}`,
			} {
				next(p, func() { db.Update("c", second, change) })
			}
			if !strings.HasPrefix(mode, "change_event") {
				want := harness.Doc(t, `{"_id":2,"profile":{"name":"kept 3"},"codes":[null],"cards":{"0":{}}}`)
				require.Contains(t, held(p), want.String(), "a replica has all the rest")
			}
			next(p, func() { db.Replace("c", second, person(2)) })
			next(p, func() { db.Delete("c", second) })
			requireNoSecret(t, p)
		})
	}
}

func TestAPathExcludedLaterLeavesTheStoredSchema(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{collections: [c, other]}`)
	p.Start()
	const doc = `{"secret":1,"profile":{"secret":1,"name":"kept"}}`
	next(p, func() { db.Insert("c", doc) })
	p.WaitCaughtUp()
	p.Stop()

	p.Set(exclusions)
	p.Start()
	require.Equal(t, "{_id:STRING profile:{name:STRING?}?}", schematest.Notation(t, next(p, func() { db.Insert("c", `{}`) }).Schema))
	other := next(p, func() { db.Insert("other", doc) })
	require.Equal(t, "{_id:STRING profile:{name:STRING? secret:INT32?}?}", schematest.Notation(t, other.Schema), `only "*" applies here`)
}

func TestExclusionsThatAreRefused(t *testing.T) {
	db := newDatabase(t)
	for fields, want := range map[string]string{
		`{c: [_id]}`:        `path "_id" overlaps _id`,
		`{"*": [_id.part]}`: `path "_id.part" overlaps _id`,
		`{typo: [ssn]}`:     `collection "typo" is not captured`,
		`{c: [a..b]}`:       `path "a..b" has an empty field name`,
	} {
		err := pipeline(db, `{exclude_fields: `+fields+`}`).Launch()
		require.ErrorContains(t, err, "exclude_fields")
		require.ErrorContains(t, err, want)
	}
}

func TestAnExclusionOfTheShardKeyIsRefused(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.TwoShards)
	db.Admin(fmt.Sprintf(`{"enableSharding":%q}`, db.Name()))
	db.Admin(fmt.Sprintf(`{"shardCollection":"%s.c","key":{"owner.region":1}}`, db.Name()))
	db.Insert("c", `{"owner":{"region":"north"}}`)
	for _, path := range []string{"owner", "owner.region", "owner.region.code"} {
		requireRefused(t, pipeline(db, `{stream_snapshot: true, exclude_fields: {c: [`+path+`]}}`), "exclude_fields", path, "shard key")
	}
}
