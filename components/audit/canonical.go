package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

var errNotCanonical = errors.New("the change is not in canonical Extended JSON, the one mode that keeps every type: set json_marshal_mode: canonical on the input")

// parseCanonical turns a JSON object in canonical Extended JSON into BSON.
//
// The driver's parser fails on a stored field such as {"$date": "soon"}, which
// would stall the pipeline, and past 200 levels. Here an object is a typed
// value only if it is a whole and valid one, and is otherwise a document.
func parseCanonical(text []byte) (bson.Raw, error) {
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return nil, fmt.Errorf("the message is not JSON: %w", err)
	}
	p := parser{rest: compact.Bytes(), out: make([]byte, 0, len(text))}
	if p.rest[0] != '{' {
		return nil, errNotAChange
	}
	if err := p.container(0); err != nil {
		return nil, err
	}
	return p.out, nil
}

// parser reads JSON that is known to be valid and to have no spaces.
type parser struct {
	rest []byte
	out  []byte
}

func (p *parser) value(depth int) (bson.Type, error) {
	switch p.rest[0] {
	case '"':
		p.out = bsoncore.AppendString(p.out, p.text())
		return bson.TypeString, nil
	case '[':
		return bson.TypeArray, p.container(depth + 1)
	case '{':
		if typed, size := typedValue(p.rest); size > 0 {
			p.out, p.rest = append(p.out, typed.Value...), p.rest[size:]
			return typed.Type, nil
		}
		return bson.TypeEmbeddedDocument, p.container(depth + 1)
	case 't':
		p.out, p.rest = append(p.out, 1), p.rest[len("true"):]
		return bson.TypeBoolean, nil
	case 'f':
		p.out, p.rest = append(p.out, 0), p.rest[len("false"):]
		return bson.TypeBoolean, nil
	case 'n':
		p.rest = p.rest[len("null"):]
		return bson.TypeNull, nil
	default:
		return 0, errNotCanonical // a bare number
	}
}

// container reads an object or an array.
func (p *parser) container(depth int) error {
	if depth >= extjson.MaxDepth {
		return extjson.ErrTooDeep
	}
	isArray := p.rest[0] == '['
	p.rest = p.rest[1:]
	start := len(p.out)
	p.out = append(p.out, 0, 0, 0, 0)
	for i := 0; p.rest[0] != '}' && p.rest[0] != ']'; i++ {
		p.rest = bytes.TrimPrefix(p.rest, []byte(","))
		typeAt := len(p.out)
		p.out = append(p.out, 0)
		if isArray {
			p.out = strconv.AppendInt(p.out, int64(i), 10)
		} else {
			name := p.text()
			if strings.Contains(name, "\x00") {
				return errors.New("a field name holds a NUL character, which BSON cannot store: rename the field")
			}
			p.out, p.rest = append(p.out, name...), p.rest[len(":"):]
		}
		p.out = append(p.out, 0)
		t, err := p.value(depth)
		if err != nil {
			return err
		}
		p.out[typeAt] = byte(t)
	}
	p.rest, p.out = p.rest[1:], append(p.out, 0)
	bsoncore.UpdateLength(p.out, int32(start), int32(len(p.out)-start))
	return nil
}

func (p *parser) text() string {
	quoted := p.rest[:stringSize(p.rest)]
	p.rest = p.rest[len(quoted):]
	if bytes.IndexByte(quoted, '\\') < 0 {
		return string(quoted[1 : len(quoted)-1])
	}
	var text string
	_ = json.Unmarshal(quoted, &text) // json.Compact has checked it
	return text
}

// stringSize is the length of the JSON string that text starts with, quotes included.
func stringSize(text []byte) int {
	i := 1
	for ; text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return i + 1
}

// objectSize is the length of the JSON object that text starts with.
func objectSize(text []byte) int {
	for i, open := 0, 0; ; i++ {
		switch text[i] {
		case '"':
			i += stringSize(text[i:]) - 1
		case '{':
			open++
		case '}':
			if open--; open == 0 {
				return i + 1
			}
		}
	}
}
