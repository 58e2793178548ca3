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
			`{orders: ["a[].b"]}`: "looks like a slip",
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
