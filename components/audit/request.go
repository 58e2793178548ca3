package audit

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

const (
	maxParameterBytes = 16 << 10
	defaultLimit      = 100
	maxLimit          = 1000
)

// The parameters of a request, by their metadata keys.
const (
	paramKey        = "documentKey"
	paramField      = "fieldPath"
	paramDatabase   = "database"
	paramCollection = "collection"
	paramLimit      = "limit"
	paramCursor     = "cursor"
)

var (
	numberText = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?$`)
	uuidText   = regexp.MustCompile(`^[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$`)
	cursorText = regexp.MustCompile(`^[0-9A-F]{16}[[:alnum:]]+-[0-9A-F]{12}$`)
)

// badRequestError is a fault that the caller can put right.
type badRequestError struct{ error }

// request asks for one page of one field's trail.
type request struct {
	key                  key
	fieldID              string
	field                []string
	database, collection string // empty for any
	limit                int
	cursor               string // the page holds what comes before this order; empty for the newest
}

// key is what a document key in a URL may stand for.
type key struct {
	ids   []bson.RawValue // distinct
	shard string          // the shardDigest; empty for any
}

func parseRequest(parameter func(name string) (string, bool)) (r request, err error) {
	values := map[string]string{}
	cookies, _ := parameter("Cookie")
	sent := http.Request{Header: http.Header{"Cookie": {cookies}}}
	for _, name := range []string{paramKey, paramField, paramDatabase, paramCollection, paramLimit, paramCursor} {
		// Benthos puts a cookie in the metadata last, over what the URL said.
		if _, err := sent.Cookie(name); err == nil {
			return r, fmt.Errorf("%s: a cookie of this name would take the place of the parameter: send the request without it", name)
		}
		if values[name], _ = parameter(name); len(values[name]) > maxParameterBytes {
			return r, fmt.Errorf("%s is too long: it may have %d bytes", name, maxParameterBytes)
		}
	}
	r = request{
		fieldID: values[paramField], database: values[paramDatabase], collection: values[paramCollection],
		cursor: values[paramCursor], limit: defaultLimit,
	}
	if r.key, err = parseKey(values[paramKey]); err != nil {
		return r, fmt.Errorf("%s: %w", paramKey, err)
	}
	if r.field, err = parsePath(r.fieldID); err != nil {
		return r, fmt.Errorf("%s: %w", paramField, err)
	}
	if text := values[paramLimit]; text != "" {
		if r.limit, err = strconv.Atoi(text); err != nil || r.limit < 1 || r.limit > maxLimit {
			return r, fmt.Errorf("%s: give a whole number from 1 to %d", paramLimit, maxLimit)
		}
	}
	if r.cursor != "" && !cursorText.MatchString(r.cursor) {
		return r, fmt.Errorf("%s: give the Next-Cursor header of the page before, unchanged", paramCursor)
	}
	return r, nil
}

// parsePath reads a dotted path, or a JSON array of names for those that dots cannot express.
func parsePath(text string) ([]string, error) {
	path := strings.Split(text, ".")
	if strings.HasPrefix(text, "[") {
		path = nil
		if json.Unmarshal([]byte(text), &path) != nil || len(path) == 0 {
			return nil, errors.New(`a path that starts with [ must be a JSON array of strings, such as ["items","0","a.b"]`)
		}
	} else if slices.Contains(path, "") {
		return nil, errors.New("a name is empty: give names and array indexes with one dot between them, such as items.0.sku")
	}
	return path, nil
}

// parseKey reads a value and never a query: only digests of it reach the server.
func parseKey(text string) (key, error) {
	if text == "" {
		return key{}, errors.New(`it is empty: give the document's _id, or "" in quotes for the empty string`)
	}
	if text[0] != '{' && text[0] != '"' {
		return key{ids: readings(text)}, nil
	}
	const cure = `write an Extended JSON value such as {"$oid":"..."}, or put a string in double quotes`
	value, err := extjson.ParseValue([]byte(text))
	if err != nil {
		return key{}, fmt.Errorf("%w: %s", err, cure)
	}
	if whole, ok := value.DocumentOK(); ok && !whole.Lookup("_id").IsZero() {
		return key{ids: []bson.RawValue{whole.Lookup("_id")}, shard: shardDigest(whole)}, nil
	}
	return key{ids: []bson.RawValue{value}}, nil
}

// readings lists the values that bare text may stand for.
func readings(text string) []bson.RawValue {
	ids := []bson.RawValue{{Type: bson.TypeString, Value: bsoncore.AppendString(nil, text)}}
	add := func(t bson.Type, value []byte) {
		id := bson.RawValue{Type: t, Value: value}
		if !slices.ContainsFunc(ids, func(other bson.RawValue) bool { return valueDigest(other) == valueDigest(id) }) {
			ids = append(ids, id)
		}
	}
	if id, err := bson.ObjectIDFromHex(text); err == nil {
		add(bson.TypeObjectID, id[:])
	}
	if uuidText.MatchString(text) {
		id, _ := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
		add(bson.TypeBinary, bsoncore.AppendBinary(nil, bson.TypeBinaryUUID, id))
	}
	if !numberText.MatchString(text) {
		return ids
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		add(bson.TypeInt64, bsoncore.AppendInt64(nil, n))
		return ids // the nearest double could be another document's key
	}
	if f, err := strconv.ParseFloat(text, 64); err == nil {
		add(bson.TypeDouble, bsoncore.AppendDouble(nil, f))
	}
	if d, err := bson.ParseDecimal128(text); err == nil {
		high, low := d.GetBytes()
		add(bson.TypeDecimal128, bsoncore.AppendDecimal128(nil, high, low))
	}
	return ids
}
