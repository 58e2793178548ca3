package schematest

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
	"github.com/redpanda-data/benthos/v4/public/schema"
	"github.com/stretchr/testify/require"
)

// Avro is a consumer that writes plain bodies under the Avro form of one schema.
type Avro struct {
	t     testing.TB
	root  schema.Common
	codec *goavro.Codec
}

// NewAvro turns a schema value into an Avro schema, which the library must accept.
func NewAvro(t testing.TB, value any) Avro {
	t.Helper()
	root := parse(t, value)
	text, err := json.Marshal(avroType(root, "root"))
	require.NoError(t, err)
	codec, err := goavro.NewCodec(string(text))
	require.NoError(t, err, "%s", text)
	return Avro{t: t, root: root, codec: codec}
}

// RequireRoundTrip fails the test unless a body comes back from Avro's binary
// form with every value that it had. Avro does not tell null from missing.
func (a Avro) RequireRoundTrip(body string) {
	a.t.Helper()
	decoder := json.NewDecoder(bytes.NewReader([]byte(body)))
	decoder.UseNumber()
	var doc any
	require.NoError(a.t, decoder.Decode(&doc))
	encoded, err := a.codec.BinaryFromNative(nil, toNative(a.root, "root", doc))
	require.NoError(a.t, err, body)
	decoded, rest, err := a.codec.NativeFromBinary(encoded)
	require.NoError(a.t, err)
	require.Empty(a.t, rest)
	require.Equal(a.t, comparableForm(doc), comparableForm(fromNative(a.root, "root", decoded)), body)
}

var avroNames = map[schema.CommonType]string{
	schema.Null: "null", schema.Boolean: "boolean", schema.Int32: "int", schema.Int64: "long", schema.Float64: "double", schema.String: "string",
	schema.ByteArray: "bytes", schema.Timestamp: "long.timestamp-millis", schema.Map: "map", schema.Array: "array",
}

// branches returns the alternatives other than null of what is an Avro union, and otherwise false.
func branches(c schema.Common) ([]schema.Common, bool) {
	if c.Type == schema.Union {
		return c.Children, true
	}
	isUnion := c.Optional && c.Type != schema.Null
	c.Optional = false
	return []schema.Common{c}, isUnion
}

// inUnion removes the mark that every inferred alternative has.
func inUnion(c schema.Common) schema.Common {
	c.Optional = false
	return c
}

// branchName is the name of an alternative in a union. A record is named by its path.
func branchName(c schema.Common, path string) string {
	if c.Type == schema.Object {
		return path
	}
	return avroNames[c.Type]
}

func avroType(c schema.Common, path string) any {
	if alternatives, isUnion := branches(c); isUnion {
		var union []any
		if c.Optional {
			union = append(union, "null")
		}
		for _, alternative := range alternatives {
			union = append(union, avroType(inUnion(alternative), path))
		}
		return union
	}
	switch c.Type {
	case schema.Object:
		fields := []any{}
		for _, child := range c.Children {
			fields = append(fields, map[string]any{"name": child.Name, "type": avroType(child, path+"_"+child.Name)})
		}
		return map[string]any{"type": "record", "name": path, "fields": fields}
	case schema.Map:
		return map[string]any{"type": "map", "values": avroType(c.Children[0], path+"_value")}
	case schema.Array:
		return map[string]any{"type": "array", "items": avroType(c.Children[0], path+"_item")}
	case schema.Timestamp:
		return map[string]any{"type": "long", "logicalType": "timestamp-millis"}
	default:
		return avroNames[c.Type]
	}
}

// toNative gives v the Go type that c calls for. What does not fit is left for the library to refuse.
func toNative(c schema.Common, path string, v any) any {
	if alternatives, isUnion := branches(c); isUnion && v != nil {
		i := max(0, slices.IndexFunc(alternatives, func(alternative schema.Common) bool { return fits(alternative, v) }))
		return goavro.Union(branchName(alternatives[i], path), toNative(inUnion(alternatives[i]), path, v))
	}
	switch v := v.(type) {
	case json.Number:
		if n, err := v.Int64(); err == nil {
			return n
		}
		f, _ := v.Float64()
		return f
	case string:
		if at, err := time.Parse(time.RFC3339, v); err == nil && c.Type == schema.Timestamp {
			return at
		}
		if data, err := base64.StdEncoding.DecodeString(v); err == nil && c.Type == schema.ByteArray {
			return data
		}
	}
	return eachChild(c, path, v, toNative)
}

func fromNative(c schema.Common, path string, v any) any {
	if alternatives, isUnion := branches(c); isUnion && v != nil {
		for _, alternative := range alternatives {
			if value, chosen := v.(map[string]any)[branchName(alternative, path)]; chosen {
				return fromNative(inUnion(alternative), path, value)
			}
		}
	}
	switch v := v.(type) {
	case time.Time:
		return v.UTC().Format("2006-01-02T15:04:05.000Z")
	case []byte:
		return base64.StdEncoding.EncodeToString(v)
	}
	return eachChild(c, path, v, fromNative)
}

// eachChild converts what a record, a map or an array holds. It returns any other value as it is.
func eachChild(c schema.Common, path string, v any, convert func(schema.Common, string, any) any) any {
	object, isObject := v.(map[string]any)
	array, isArray := v.([]any)
	members, elements := map[string]any{}, []any{}
	switch {
	case isObject && c.Type == schema.Object:
		for _, child := range c.Children {
			members[child.Name] = convert(child, path+"_"+child.Name, object[child.Name])
		}
		return members
	case isObject && c.Type == schema.Map:
		for name, value := range object {
			members[name] = convert(c.Children[0], path+"_value", value)
		}
		return members
	case isArray && c.Type == schema.Array:
		for _, value := range array {
			elements = append(elements, convert(c.Children[0], path+"_item", value))
		}
		return elements
	}
	return v
}

// comparableForm leaves out null members, and gives equal numbers one form.
func comparableForm(v any) any {
	switch v := v.(type) {
	case map[string]any:
		members := map[string]any{}
		for name, value := range v {
			if value != nil {
				members[name] = comparableForm(value)
			}
		}
		return members
	case []any:
		elements := []any{}
		for _, value := range v {
			elements = append(elements, comparableForm(value))
		}
		return elements
	case json.Number:
		return comparableForm(toNative(schema.Common{}, "", v))
	case float64:
		if v == math.Trunc(v) {
			return json.Number(fmt.Sprintf("%.0f", v))
		}
	case int32, int64:
		return json.Number(fmt.Sprint(v))
	}
	return v
}
