// Package request reads the body of a message of the requests input.
package request

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/extjson"
)

// The limits on one request. MostFilterBytes counts BSON, as the checkpoint keeps it.
const (
	MostBodyBytes   = 64 << 10
	MostFilterBytes = 16 << 10
	mostNameBytes   = 255
)

const example = `{"action": "copy", "collection": "orders"}`

// Copy asks for the documents of a collection.
type Copy struct {
	// Namespace has no Database if the copy is for each one that has the collection.
	Namespace cdc.Namespace
	// Filter is nil to copy every document.
	Filter cdc.Document
}

// Parse reads a request for a collection that the scope captures.
func Parse(body []byte, scope cdc.Scope) (Copy, error) {
	members, err := readMembers(body)
	if err != nil {
		return Copy{}, err
	}
	var c Copy
	var action string
	if err := errors.Join(
		readName(members, "action", &action),
		readName(members, "collection", &c.Namespace.Collection),
		readName(members, "database", &c.Namespace.Database),
	); err != nil {
		return Copy{}, err
	}
	switch database, collection := c.Namespace.Database, c.Namespace.Collection; {
	case action != "copy":
		return Copy{}, fmt.Errorf(`action must be "copy", not %q`, action)
	case collection == "":
		return Copy{}, errors.New("collection is missing, as in " + example)
	case database != "" && (!scope.HasDatabase(database) || strings.ContainsAny(database, "/\\. \"$")):
		return Copy{}, fmt.Errorf("database %q is not captured", database)
	case !slices.Contains(scope.Names, collection) && !scope.Patterns.Match(collection):
		return Copy{}, fmt.Errorf("collection %q is not captured", collection)
	}
	if len(scope.Databases.Texts) == 0 {
		c.Namespace.Database = scope.Database
	}
	if c.Filter, err = readFilter(members["filter"]); err != nil {
		return Copy{}, err
	}
	return c, nil
}

// readMembers refuses a member that is unknown or repeated, since a filter that
// is passed over would turn a small copy into a whole one.
func readMembers(body []byte) (map[string]json.RawMessage, error) {
	if len(body) > MostBodyBytes {
		return nil, fmt.Errorf("the request has %d bytes, and may have at most %d", len(body), MostBodyBytes)
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	if first, _ := decoder.Token(); first != json.Delim('{') || !json.Valid(body) || !utf8.Valid(body) {
		return nil, errors.New("the request must be one JSON object, such as " + example)
	}
	members := map[string]json.RawMessage{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		name, _ := key.(string)
		if !slices.Contains([]string{"action", "collection", "database", "filter"}, name) {
			return nil, fmt.Errorf("%.64q is not one of action, collection, database and filter", name)
		}
		if members[name] != nil {
			return nil, fmt.Errorf("%s is given twice", name)
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		members[name] = value
	}
	return members, nil
}

// readName leaves name empty if the member is absent or null.
func readName(members map[string]json.RawMessage, member string, name *string) error {
	if text := members[member]; text != nil && (json.Unmarshal(text, name) != nil || len(*name) > mostNameBytes || strings.Contains(*name, "\x00")) {
		return fmt.Errorf("%s must be a string of at most %d bytes, with no NUL", member, mostNameBytes)
	}
	return nil
}

// readFilter takes an object, or a string that holds one, as in backfills.
func readFilter(text json.RawMessage) (cdc.Document, error) {
	var quoted string
	if json.Unmarshal(text, &quoted) == nil {
		text = []byte(quoted)
	}
	if len(text) == 0 {
		return nil, nil
	}
	value, err := extjson.ParseValue(text)
	if err != nil {
		return nil, fmt.Errorf("filter is not Extended JSON: %.300s", err.Error())
	}
	filter, isDocument := value.DocumentOK()
	switch {
	case !isDocument:
		return nil, errors.New(`filter must be a JSON object, such as {"status": "open"}`)
	case len(filter) > MostFilterBytes:
		return nil, fmt.Errorf("filter has %d bytes as BSON, and may have at most %d: split it over several requests", len(filter), MostFilterBytes)
	case len(cdc.FieldNames(filter)) == 0:
		return nil, nil
	}
	return filter, nil
}
