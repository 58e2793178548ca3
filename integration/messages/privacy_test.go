package messages_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/integration/harness"
	"github.com/mongocdc/mongocdc/integration/localserver"
	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/schema"
)

func TestPatternsMatchNoTemporaryCollection(t *testing.T) {
	t.Parallel()
	for name, topology := range map[string]localserver.Options{"replica set": harness.OneMember, "sharded": harness.TwoShards} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := harness.NewDatabase(t, topology)
			other := db.Sibling(db.Name() + "_other")
			db.Insert("c", `{"_id":0,"value":{"secret":"secret"},"secret":"secret"}`)
			other.Insert("c", `{"_id":4,"secret":"secret"}`)
			p := pipeline(db, `{collections: null, collection_patterns: ['.*'], stream_snapshot: true, exclude_fields: {c: [secret, value.secret]}}`)
			p.Start()
			p.Sink.WaitCount(1)

			commands := []func(){
				func() { db.Run(`{"aggregate":"c","pipeline":[{"$set":{"_id":1}},{"$out":"c"}],"cursor":{}}`) },
				func() {
					db.Run(`{"mapReduce":"c","map":"function() { emit(2, this.value) }","reduce":"function(k, v) { return v[0] }","out":"c"}`)
				},
				func() { db.Run(`{"convertToCapped":"c","size":4096}`) },
			}
			if name == "replica set" { // two databases may have different shards
				commands = append(commands, func() {
					db.Admin(fmt.Sprintf(`{"renameCollection":"%s.c","to":"%s.c","dropTarget":true}`, other.Name(), db.Name()))
				})
			}
			for _, replace := range commands {
				before := len(p.Sink.Messages())
				replace()
				p.Sink.WaitCount(before + 1)
			}
			for _, collection := range p.WaitCaughtUp().Meta("collection") {
				require.Equal(t, "c", collection)
			}
			requireNoSecret(t, p)
		})
	}
}

func TestAWildcardIsAnyOneNameOrIndex(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, `{document_mode: change_event, full_document: default, json_marshal_mode: relaxed, exclude_fields: {c: ["cards.*.pan"]}}`)
	p.Start()
	got := next(p, func() {
		db.Insert("c", fmt.Sprintf(`{"_id":1,"pad":%q,"cards":{"visa":{"pan":"secret"},"a@example.com":{"pad":%[1]q,"pan":"secret"},"x":{"y":{"pan":"kept"}}}}`, long))
	})
	require.Contains(t, got.Body, `"x":{"y":{"pan":"kept"}}`)

	const first = `{"_id":1}`
	got = next(p, func() { db.Update("c", first, `{"$set":{"cards.x.y.pan":"kept 2"}}`) })
	if db.Server.AtLeast(6, 1) {
		require.Contains(t, got.Body, "kept 2")
	}
	for _, change := range []any{
		`{"$set":{"cards.visa.pan":"secret 2"}}`,
		stage(t, fmt.Sprintf(`{"$set":{"cards":{"$setField":{"input":"$cards","field":"a@example.com","value":{"pad":%q,"pan":"secret 3"}}}}}`, long)),
		`{"$set":{"cards":[{"pan":"secret 4"}]}}`,
		`{"$push":{"cards":{"pan":"secret 5"}}}`,
		`{"$set":{"cards.$[].pan":"secret 6"}}`,
	} {
		next(p, func() { db.Update("c", first, change) })
	}
	requireNoSecret(t, p)
}

func TestAFilterThatFailsOnAnExcludedValueDoesNotLogIt(t *testing.T) {
	for name, id := range map[string]any{"in the copy": 1, "in the check before it": bson.MinKey{}} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			db.Insert("c", bson.M{"_id": id, "pin": "secret"})
			p := pipeline(db, `{exclude_fields: {c: [pin]}, backfills: [{id: b, collection: c, filter: '{"$expr": {"$toInt": "$pin"}}'}]}`)
			require.NoError(t, p.Launch())
			p.WaitLog("ConversionFailure")
			requireNoSecret(t, p)
		})
	}
}

func TestAnIdleCollectionsStoredSchemaLosesAPathExcludedLater(t *testing.T) {
	db := newDatabase(t)
	p := pipeline(db, ``)
	p.Start()
	next(p, func() { db.Insert("c", `{"secret":1,"kept":1}`) })
	p.WaitCaughtUp()
	p.Stop()
	p.Set(exclusions)
	p.Start()
	p.Stop()

	text, _ := p.Checkpoint()
	stored, err := checkpoint.Decode([]byte(text))
	require.NoError(t, err)
	schemas := schema.NewSet()
	require.NoError(t, schemas.Restore(stored.Schemas))
	described := fmt.Sprint(schemas.Collection(cdc.Namespace{Database: db.Name(), Collection: "c"}).Value())
	require.Contains(t, described, "kept")
	require.NotContains(t, described, "secret")
}
