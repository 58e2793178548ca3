package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAWrongSelectionIsRefusedByItsField(t *testing.T) {
	for fields, want := range map[string]string{
		`database_patterns: ["*"]`:                                  "field database_patterns: ",
		`database_patterns: [admin]`:                                "field database_patterns: ",
		`filters: {orders: "{a: 1}"}`:                               "quote its keys",
		`filters: {orders: ""}`:                                     "not valid JSON",
		`filters: {orders: "[]"}`:                                   "must be a JSON object",
		`filters: {order: "{}"}`:                                    `field filters: collection "order" is not captured`,
		`filters: {"*": '{"$expr": {"$gt": ["$until", "$$NOW"]}}'}`: "$$NOW lets a document start or stop matching",
		`filters: {"*": '{"$or": [{"$sampleRate": 0.5}]}'}`:         "$sampleRate lets",
		`filters: {"*": '{"$text": {"$search": "a"}}'}`:             "$text needs an index",
		`filters: {"*": '{"a": 1}'}, document_mode: partial_update`: "field filters: needs document_mode: update_lookup",
		`ignore_updates: {order: [a]}`:                              `field ignore_updates: collection "order" is not captured`,
		`ignore_updates: {orders: a}`:                               "must be a list",
		`ignore_updates: {orders: ["a[].b"]}`:                       "looks like a mistake",
		`ignore_updates: {orders: [_id.a]}`:                         "a change of _id cannot be ignored",
	} {
		_, err := parse(t, fields)
		require.ErrorContains(t, err, want, fields)
	}
}

func TestAFiltersDigestFollowsItsMeaningAndNotItsLayout(t *testing.T) {
	digests := mustParse(t, `collections: [a, b, c, d], filters: {"*": '{"n":1}', b: '{ "n": {"$numberInt": "1"} }', c: '{"n":2}', d: "{}"}`).Engine.Filters
	require.NotEmpty(t, digests.Of("a"))
	require.Equal(t, digests.Of("a"), digests.Of("b"))
	require.NotEqual(t, digests.Of("a"), digests.Of("c"))
	require.Empty(t, digests.Of("d"))
}
