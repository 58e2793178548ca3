// Package schematest reads schema metadata as a consumer would, for tests. It
// shares no code with package schema, whose output it judges.
package schematest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/schema"
	"github.com/stretchr/testify/require"
)

// Notation returns a schema value on one line, such as {a:INT32 b:[STRING?]?}.
// "?" marks what is optional, <T> is a map and (A|B) a union.
func Notation(t testing.TB, value any) string {
	t.Helper()
	return notation(parse(t, value))
}

// RequireFits fails the test unless a body in plain JSON fits a schema value.
func RequireFits(t testing.TB, value any, body []byte) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.UseNumber()
	var doc any
	require.NoError(t, decoder.Decode(&doc))
	if c := parse(t, value); !fits(c, doc) {
		require.Failf(t, "the body does not fit its schema", "%.2000s\n%.2000s", body, notation(c))
	}
}

func parse(t testing.TB, value any) schema.Common {
	t.Helper()
	c, err := schema.ParseFromAny(value)
	require.NoError(t, err)
	return c
}

func notation(c schema.Common) string {
	var children []string
	for _, child := range c.Children {
		if c.Type == schema.Object {
			children = append(children, child.Name+":"+notation(child))
		} else {
			children = append(children, notation(child))
		}
	}
	text := c.Type.String()
	if layout, ok := map[schema.CommonType]string{schema.Object: "{%s}", schema.Array: "[%s]", schema.Map: "<%s>"}[c.Type]; ok {
		text = fmt.Sprintf(layout, strings.Join(children, " "))
	} else if c.Type == schema.Union {
		text = "(" + strings.Join(children, "|") + ")"
	}
	if c.Optional {
		text += "?"
	}
	return text
}

func fits(c schema.Common, v any) bool {
	if v != nil && c.Type == schema.Union {
		return slices.ContainsFunc(c.Children, func(alternative schema.Common) bool { return fits(alternative, v) })
	}
	switch v := v.(type) {
	case bool:
		return c.Type == schema.Boolean
	case json.Number:
		return numberFits(c.Type, string(v))
	case string:
		_, notTime := time.Parse(time.RFC3339, v)
		_, notBytes := base64.StdEncoding.DecodeString(v)
		return c.Type == schema.String || c.Type == schema.Timestamp && notTime == nil || c.Type == schema.ByteArray && notBytes == nil
	case []any:
		return c.Type == schema.Array && !slices.ContainsFunc(v, func(element any) bool { return !contentFits(c, element) })
	case map[string]any:
		return objectFits(c, v)
	}
	return c.Optional
}

func numberFits(t schema.CommonType, number string) bool {
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil {
		return t == schema.Float64
	}
	return t == schema.Int64 || t == schema.Int32 && n == int64(int32(n)) || t == schema.Float64 && n >= -1<<53 && n <= 1<<53
}

// contentFits lets a map or an array with no child hold anything.
func contentFits(c schema.Common, v any) bool {
	return len(c.Children) == 0 || fits(c.Children[0], v)
}

func objectFits(c schema.Common, object map[string]any) bool {
	if c.Type == schema.Map {
		for _, v := range object {
			if !contentFits(c, v) {
				return false
			}
		}
		return true
	}
	named := 0
	for _, child := range c.Children {
		v, present := object[child.Name]
		if !fits(child, v) {
			return false
		}
		if present {
			named++
		}
	}
	return c.Type == schema.Object && named == len(object)
}
