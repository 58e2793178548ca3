package delivery_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// Options of the create command.
const (
	caseBlind = `, "collation": {"locale": "en", "strength": 2}`
	clustered = `, "clusteredIndex": {"key": {"_id": 1}, "unique": true}`
)

func create(db *harness.Database, options string) {
	if strings.Contains(options, clustered) {
		db.NeedsVersion(6, 0)
	}
	db.Run(`{"create": "c"` + options + `}`)
}

// everyID has each type that an _id may have under any collation, with neighbours
// that a bound would confuse if it lost its type, its precision or its collation.
var everyID = []string{
	`{"$minKey": 1}`, `null`,
	`{"$numberDouble": "NaN"}`, `{"$numberDouble": "-Infinity"}`, `1`, `1.5`, `{"$numberLong": "2"}`, `{"$numberDecimal": "2.5"}`,
	`{"$numberLong": "9007199254740992"}`, `{"$numberLong": "9007199254740993"}`, `{"$numberLong": "9007199254740994"}`,
	`""`, `"$a"`, `"$gt"`, `"64b000000000000000000001"`, `"a"`, `"B"`, `"c"`, `"D"`,
	`{}`, `{"k": "a"}`, `{"k": "B"}`, `{"k": "c", "l": [1]}`,
	binary("00"), binary("03"), binary("04"),
	`{"$oid": "64b000000000000000000001"}`, `{"$oid": "64b000000000000000000002"}`, `false`, `true`,
	`{"$date": {"$numberLong": "-1"}}`, `{"$date": {"$numberLong": "1"}}`,
	`{"$timestamp": {"t": 1, "i": 1}}`, `{"$timestamp": {"t": 4000000000, "i": 1}}`,
	`{"$dbPointer": {"$ref": "c", "$id": {"$oid": "64b000000000000000000001"}}}`,
	`{"$code": "f()"}`, `{"$code": "f()", "$scope": {"x": 1}}`, `{"$maxKey": 1}`,
}

func binary(subtype string) string {
	return fmt.Sprintf(`{"$binary": {"base64": "AAECAwQFBgcICQoLDA0ODw==", "subType": %q}}`, subtype)
}

func fillWithEveryID(db *harness.Database) {
	db.Fill("c", len(everyID), func(i int) any { return `{"_id": ` + everyID[i] + `, "n": 0}` })
}

func TestACopyResumesFromEveryKindOfID(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		create            string
		parallelism, step int
	}{
		"after each document":            {"", 1, 1},
		"in four ranges":                 {"", 4, 3},
		"under a collation":              {caseBlind, 4, 4},
		"clustered":                      {clustered, 4, 4},
		"clustered and with a collation": {clustered + caseBlind, 1, 4},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			create(db, c.create)
			fillWithEveryID(db)
			p := pipeline(db, fmt.Sprintf(`{stream_snapshot: true, snapshot_parallelism: %d, read_batch_size: 5}`, c.parallelism))
			for range len(everyID) / c.step {
				p.RunFor(c.step)
			}
			p.Start()
			reads := p.WaitCopied()
			require.Len(t, reads, len(everyID))
			require.NoError(t, p.Replica.Diff("c"))

			// The lookup must find each of them too, under the same key.
			db.Update("c", `{}`, `{"$inc": {"n": 1}}`)
			require.ElementsMatch(t, reads.Meta("document_key"), p.WaitCaughtUp()[len(reads):].Meta("document_key"))
			require.NoError(t, p.Replica.Diff("c"))
			require.Zero(t, p.Metric("mongodb_cdc_errors_total"))
		})
	}
}

func TestAFilteredCopyWalksEveryKindOfID(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]string{"plain": "", "clustered and with a collation": clustered + caseBlind} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			create(db, options)
			fillWithEveryID(db)
			db.Insert("c", bson.M{"_id": "passed over", "n": 1})
			p := pipeline(db, `{backfills: [{id: zeros, collection: c, filter: '{"n": 0}'}]}`)
			p.RunFor(len(everyID) - 1)
			p.Start()
			got := p.WaitCopied()
			require.Len(t, got, len(everyID))
			require.JSONEq(t, `{"_id":{"$maxKey":1}}`, got[len(got)-1].Key())
		})
	}
}
