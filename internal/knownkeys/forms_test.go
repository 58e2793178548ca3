package knownkeys

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// ids parses a list of values, in which these names stand for longer ones.
func ids(t *testing.T, list string) []bson.RawValue {
	t.Helper()
	list = strings.NewReplacer(
		"OID", `{"$oid": "65f1a0000000000000000001"}`,
		"HEX", `"65F1A0000000000000000001"`,
		"UUID", `{"$uuid": "00112233-4455-6677-8899-aabbccddeeff"}`,
		"DASHED", `"00112233-4455-6677-8899-aabbccddeeff"`,
		"LEGACY", `{"$binary": {"base64": "ABEiM0RVZneImaq7zN3u/w==", "subType": "03"}}`,
		"DATE", `{"$date": "2026-01-02T03:04:05Z"}`,
	).Replace(list)
	values, err := document(t, `{"ids": [`+list+`]}`).Lookup("ids").Array().Values()
	require.NoError(t, err)
	return values
}

func formSetOf(t *testing.T, list string) *formSet {
	t.Helper()
	c := newFormSet()
	for _, id := range ids(t, list) {
		c.note(id)
	}
	return c
}

func TestDoubts(t *testing.T) {
	const lost, noType, noShape = "may have been lost", "no _id of a type", "fields and types"
	for name, c := range map[string]struct{ listed, held, cause string }{
		"ObjectIds as text":                {`HEX`, `OID`, lost},
		"some ObjectIds as text":           {`OID, HEX`, `OID`, lost},
		"ObjectIds as text, among strings": {`"a", HEX`, `"a", OID`, lost},
		"ObjectIds as text, among hex":     {`HEX`, `HEX, OID`, lost},
		"hex strings as ObjectIds":         {`1, OID`, `1, HEX`, lost},
		"UUIDs as text":                    {`"a", DASHED`, `"a", UUID`, lost},
		"numbers as text":                  {`"a", "7"`, `"a", 7`, lost},
		"some numbers as text":             {`1, "9007199254740993"`, `1`, lost},
		"dates as text":                    {`"a", "2026-01-02T03:04:05Z"`, `"a", DATE`, lost},
		"sorted fields":                    {`{"a": 1, "b": 1}`, `{"b": 1, "a": 1}`, lost},
		"sorted fields, of one shape":      {`{"a": 1, "b": 1}, {"a": 1, "c": 1}`, `{"a": 1, "b": 1}, {"c": 1, "a": 1}`, lost},
		"sorted fields, in one key":        {`{"b": 1, "a": 1}, {"a": 2, "b": 2}`, `{"b": 1, "a": 1}`, lost},
		"sorted fields, further down":      {`{"k": {"a": 1, "b": 1}}`, `{"k": {"b": 1, "a": 1}}`, lost},
		"text inside a document":           {`{"org": HEX}`, `{"org": OID}`, lost},
		"other fields":                     {`1, {"id": 1}`, `1, {"n": 1}`, noShape},
		"another binary subtype":           {`LEGACY`, `UUID`, noShape},
		"another table's keys":             {`"a"`, `1`, noType},
	} {
		assert.ErrorContains(t, formSetOf(t, c.listed).doubt(ids(t, c.held)), c.cause, name)
	}
}

func TestWhatIsNoDoubt(t *testing.T) {
	for name, c := range map[string]struct{ listed, held string }{
		"numbers of other widths":         {`1, 2.5`, `{"$numberLong": "1"}, {"$numberDecimal": "3"}`},
		"strings that look like others":   {`HEX, DASHED, "7"`, `"a", HEX`},
		"both hex strings and ObjectIds":  {`HEX, OID`, `HEX, OID`},
		"the last of a type is deleted":   {`1, "a", OID, DATE`, `1`},
		"the last hex string is deleted":  {`"a", HEX, OID`, `"a", OID`},
		"the last of a subtype is gone":   {`LEGACY, UUID`, `UUID`},
		"the last of a shape is deleted":  {`{"a": 1}, {"a": null}, {"b": 1}`, `{"a": 1}`},
		"both field orders are stored":    {`{"a": 1, "b": 1}, {"b": 1, "a": 1}`, `{"a": 1, "b": 1}, {"b": 1, "a": 1}`},
		"the destination filters by type": {`1`, `1, OID, {"a": 1}`},
	} {
		assert.NoError(t, formSetOf(t, c.listed).doubt(ids(t, c.held)), name)
	}
}

func TestTheSampleTakesInTheTypesThatStringsLookLike(t *testing.T) {
	assert.Equal(t, []bson.Type{bson.TypeDouble, bson.TypeString, bson.TypeObjectID}, formSetOf(t, `HEX, "7"`).kindsToSample())
}

func TestAFormSetStaysSmallAndStillNotesEachType(t *testing.T) {
	c := newFormSet()
	for i := range 3 * mostForms {
		c.note(ids(t, fmt.Sprintf(`{"user%d": 1}`, i))[0])
	}
	c.note(ids(t, `OID`)[0])
	assert.Len(t, c.examples, mostForms+1)
	assert.NoError(t, c.doubt(ids(t, `OID`)))
}
