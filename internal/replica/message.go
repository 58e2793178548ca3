package replica

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

var errNoRow = errors.New("the message changes no row")

// meta returns "" for metadata that is absent.
func meta(msg *service.Message, key string) string {
	value, _ := msg.MetaGet(key)
	return value
}

// readChange returns errNoRow for a control event, and for an update whose
// document had gone: its delete follows. knownWhole says that its body is a whole document.
func readChange(msg *service.Message, knownWhole bool) (c Change, err error) {
	c.Key = meta(msg, "document_key")
	operation := meta(msg, "operation")
	switch {
	case msg.GetError() != nil:
		return c, fmt.Errorf("a processor failed on it: %w", msg.GetError())
	case cdc.IsControl(operation) || meta(msg, "document_missing") == "true":
		return c, errNoRow
	case operation != "read" && !cdc.Operation(operation).OnDocument():
		return c, fmt.Errorf("its operation metadata is %q: keep the metadata that mongodb_cdc sets", operation)
	case c.Key == "" || meta(msg, "database") == "" || meta(msg, "collection") == "":
		return c, errors.New("it lacks the document_key, database or collection metadata: keep the metadata that mongodb_cdc sets")
	}
	if c.Time, err = parseTime(meta(msg, "operation_time")); err != nil || operation == string(cdc.Delete) {
		return c, err
	}
	c.New = operation == string(cdc.Insert) || operation == "read" && meta(msg, "snapshot_reason") == string(cdc.Initial)
	if c.Body, err = msg.AsBytes(); err != nil {
		return c, err
	}
	if len(c.Body) == 0 {
		return c, errors.New("its body is empty")
	}
	if knownWhole {
		return c, nil
	}
	if mode := modeOf(operation, c.Body); mode != cdc.UpdateLookup {
		return c, notWhole(mode)
	}
	return c, nil
}

func notWhole(mode cdc.DocumentMode) error {
	return fmt.Errorf("document_mode: %s does not give whole documents: set document_mode to %s or %s", mode, cdc.UpdateLookup, cdc.Images)
}

func parseTime(text string) (Time, error) {
	seconds, counter, _ := strings.Cut(strings.TrimPrefix(text, `{"$timestamp":{"t":`), `,"i":`)
	t, secondsErr := strconv.ParseUint(seconds, 10, 32)
	i, counterErr := strconv.ParseUint(strings.TrimSuffix(counter, "}}"), 10, 32)
	if secondsErr != nil || counterErr != nil {
		return 0, fmt.Errorf("its operation_time metadata is %q: keep the metadata that mongodb_cdc sets", text)
	}
	return Time(t<<32 | i), nil
}

// IsBSON tells a BSON body from a JSON one, which never ends in a zero byte.
func IsBSON(body []byte) bool {
	return len(body) >= 5 && body[len(body)-1] == 0 && int(binary.LittleEndian.Uint32(body)) == len(body)
}

// modeOf recognises the bodies that are no documents, for messages whose input is
// in another process. A collection may itself hold change events, but then their
// resume tokens are its _ids, which is too rare to serve.
func modeOf(operation string, body []byte) cdc.DocumentMode {
	head := body[:min(len(body), 32)]
	mayBeEvent := bytes.Contains(head, []byte("_data"))
	mayBeEdits := operation == string(cdc.Update) && bytes.Contains(body, []byte("operations"))
	if !mayBeEvent && !mayBeEdits {
		return cdc.UpdateLookup
	}
	unmarshal := json.Unmarshal
	if IsBSON(body) {
		unmarshal = bson.Unmarshal
	}
	var shape struct {
		OperationType string `bson:"operationType"`
		Operations    []struct {
			Path []string
			Type string
		}
	}
	if unmarshal(body, &shape) != nil {
		return cdc.UpdateLookup
	}
	if mayBeEvent && shape.OperationType == operation {
		return cdc.ChangeEvent
	}
	if mayBeEdits && len(shape.Operations) > 0 && len(shape.Operations[0].Path) > 0 && hasTwoFields(body) {
		switch shape.Operations[0].Type {
		case "set", "unset", "truncatedArray":
			return cdc.PartialUpdate
		}
	}
	return cdc.UpdateLookup
}

func hasTwoFields(body []byte) bool {
	if IsBSON(body) {
		return len(cdc.FieldNames(body)) == 2
	}
	var fields map[string]json.RawMessage
	return json.Unmarshal(body, &fields) == nil && len(fields) == 2
}
