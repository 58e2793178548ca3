package delivery_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestAnUpdateIsLookedUpInTheCollectionThatItWasMadeIn(t *testing.T) {
	const own, none = `{"_id":1,"n":1}`, `{"_id":1}`
	for name, c := range map[string]struct {
		then func(*harness.Database)
		body string
	}{
		"renamed away":     {func(db *harness.Database) { rename(db, "c", "old") }, own},
		"swapped":          {func(db *harness.Database) { rename(db, "c", "old"); rename(db, "staged", "c") }, own},
		"renamed and back": {func(db *harness.Database) { rename(db, "c", "old"); rename(db, "old", "c") }, own},
		"replaced":         {func(db *harness.Database) { rename(db, "staged", "c") }, none},
		"created again":    {func(db *harness.Database) { db.Run(`{"drop": "c"}`); db.Insert("c", `{"_id": 1, "n": 9}`) }, none},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			db.Insert("c", `{"_id": 1, "n": 0}`)
			db.Insert("staged", `{"_id": 1, "n": 9}`)
			p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: relaxed}`)
			p.RunFor(1)
			increment(db, 1)
			c.then(db)
			p.Start()

			updates := p.WaitCaughtUp().Where("operation", "update")
			require.Equal(t, []string{c.body}, updates.Bodies())
			require.Equal(t, c.body == none, updates[0].Meta["document_missing"] == "true")
			if name != "renamed away" {
				p.WaitConverged("c")
			}
			require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
		})
	}
}

func TestALookupUnderALaterNameObeysTheExclusionsOfBoth(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 1, "n": 0, "pin": 1234}`)
	p := pipeline(db, `{collections: [c, d], exclude_fields: {c: [pin], d: [ssn]}, json_marshal_mode: relaxed}`)
	p.Mark()
	increment(db, 1)
	rename(db, "c", "d")
	db.Update("d", `{}`, `{"$set": {"ssn": "secret"}}`)
	p.Start()
	require.Equal(t, []string{`{"_id":1,"n":1}`}, p.WaitCaughtUp().Where("collection", "c").Bodies())
}
