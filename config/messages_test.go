package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestListsOfPathsThatAreRefused(t *testing.T) {
	for _, field := range []string{"include_fields", "map_fields"} {
		for value, want := range map[string]string{
			`{order: [a]}`:        `collection "order" is not captured`,
			`{orders: a}`:         "must be a list",
			`{orders: null}`:      "must be a list",
			`{orders: ["a[].b"]}`: "looks like a mistake",
			`{"*": [a..b]}`:       "has an empty field name",
		} {
			_, err := parse(t, field+": "+value)
			require.ErrorContains(t, err, "field "+field)
			require.ErrorContains(t, err, want)
		}
	}
}

func TestAllowListsAndExclusionsApplyTogether(t *testing.T) {
	c := mustParse(t, `collections: [a, b, c], include_fields: {a: [x]}, exclude_fields: {"*": [x.y], b: [z]}`)
	require.Equal(t, []string{"a", "b"}, c.Engine.Excluding)
	require.Len(t, c.Render.Exclusions.Of("a").Roots(), 2)
	require.Len(t, c.Render.Exclusions.Of("c").Roots(), 1)
}

func TestAPatternIsNotTakenForACollectionsName(t *testing.T) {
	for _, setting := range []string{
		`exclude_fields: {"users_.*": [password]}`,
		`exclude_fields: {"users_*": [password]}`,
		`include_fields: {"users_[0-9]+": [name]}`,
		`filters: {"users|admins": "{}"}`,
		`ignore_updates: {"users_.+": [seen]}`,
		`backfills: [{id: a, collection: "*"}]`,
	} {
		_, err := parse(t, `collection_patterns: [".*"], `+setting)
		require.ErrorContains(t, err, "looks like a pattern", setting)
	}
	mustParse(t, `collection_patterns: [".*"], exclude_fields: {"*": [a], fs.files: [b], "Sheet (2)": [c]}`)
	mustParse(t, `collections: ["a*"], exclude_fields: {"a*": [b]}`)
}
