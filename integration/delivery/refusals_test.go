package delivery_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestAStandaloneServerIsRefused(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.Standalone)
	db.Insert("c", `{"_id": 1}`)
	requireRefused(t, pipeline(db, `{stream_snapshot: true}`), "standalone server", "--replSet")
}

func TestWhatCannotBeCapturedIsRefusedBeforeAnyMessage(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 1}`)
	db.Run(`{"create": "recent", "viewOn": "c", "pipeline": []}`)
	db.Run(`{"create": "readings", "timeseries": {"timeField": "at"}}`)
	noImages := []string{"needs images", `collMod: \"c\", changeStreamPreAndPostImages: {enabled: true}`}
	if !db.Server.AtLeast(6, 0) {
		noImages = []string{"needs MongoDB 6.0 or later", "upgrade it, or use update_lookup"}
	}
	for fields, parts := range map[string][]string{
		`{collections: [c, recent]}`:                                           {`\"recent\" is a view`, "name the collection that it is built on"},
		`{collections: [c, readings]}`:                                         {`\"readings\" is a time-series collection`, "remove it"},
		`{document_mode: pre_and_post_images}`:                                 noImages,
		`{document_mode: change_event, full_document: required}`:               noImages,
		`{backfills: [{id: b, collection: c, filter: '{"n": {"$nope": 1}}'}]}`: {"field backfills", "$nope"},
	} {
		p := pipeline(db, fields)
		p.Set(`{stream_snapshot: true}`)
		requireRefused(t, p, parts...)
		require.NoFileExists(t, p.CheckpointFile())
	}
}

func TestAMissingCacheIsRefused(t *testing.T) {
	p := pipeline(newDatabase(t), `{checkpoint_cache: typo}`)
	require.ErrorContains(t, p.Launch(), `there is no cache labelled "typo"; add one under cache_resources`)
}
