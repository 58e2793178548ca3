package extjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

var (
	// ErrNotObject reports JSON that is no object.
	ErrNotObject = errors.New("it is not a JSON object")
	// ErrBareNumber reports a number without its type, as Relaxed and Plain write it.
	ErrBareNumber = errors.New("it has a number without a type")

	errSyntax = errors.New("it is not JSON")
	errNUL    = errors.New("a field name holds a NUL character, which BSON cannot store: rename the field")
)

// ParseCanonical appends to dst the BSON of a JSON object in canonical Extended JSON.
//
// The driver's parser fails on a stored field such as {"$date": "soon"}, and
// past 200 levels. Here an object is a typed value only if it is a whole and
// valid one, and is otherwise a document.
func ParseCanonical(dst, text []byte) (bson.Raw, error) {
	// What AppendDocument wrote has no spaces, and takes one pass.
	if doc, err := parseCompact(dst, text); err == nil {
		return doc, nil
	}
	var compact bytes.Buffer
	if err := json.Compact(&compact, text); err != nil {
		return nil, fmt.Errorf("%w: %w", errSyntax, err)
	}
	return parseCompact(dst, compact.Bytes())
}

func parseCompact(dst, text []byte) (bson.Raw, error) {
	// ordinaryPrefix reads up to the capacity.
	p := parser{text: slices.Clip(text), out: slices.Grow(dst, len(text))}
	if !p.skip('{') {
		return nil, ErrNotObject
	}
	if err := p.container('}', 0); err != nil {
		return nil, err
	}
	if p.at < len(text) {
		return nil, errSyntax
	}
	return p.out, nil
}

// parser checks and converts JSON that has no spaces. text[:at] has been read.
type parser struct {
	text []byte
	at   int
	out  []byte
}

// skip reads c, if that comes next.
func (p *parser) skip(c byte) bool {
	if p.at < len(p.text) && p.text[p.at] == c {
		p.at++
		return true
	}
	return false
}

// skipAll is skip for several bytes.
func (p *parser) skipAll(s string) bool {
	if len(p.text)-p.at >= len(s) && string(p.text[p.at:p.at+len(s)]) == s {
		p.at += len(s)
		return true
	}
	return false
}

// container reads an object or an array, from after its opening.
func (p *parser) container(closing byte, depth int) error {
	if depth >= MaxDepth {
		return ErrTooDeep
	}
	start := len(p.out)
	p.out = append(p.out, 0, 0, 0, 0)
	for i := int64(0); !p.skip(closing); i++ {
		if i > 0 && !p.skip(',') {
			return errSyntax
		}
		typeAt := len(p.out)
		p.out = append(p.out, 0)
		if closing == ']' {
			p.out = appendInt(p.out, i)
		} else if err := p.name(); err != nil {
			return err
		}
		p.out = append(p.out, 0)
		t, err := p.value(depth)
		if err != nil {
			return err
		}
		p.out[typeAt] = byte(t)
	}
	p.out = append(p.out, 0)
	bsoncore.UpdateLength(p.out, int32(start), int32(len(p.out)-start))
	return nil
}

func (p *parser) name() error {
	from, start := p.at, len(p.out)
	if !p.skip('"') || !p.unquote() || !p.skip(':') {
		return errSyntax
	}
	name := p.out[start:]
	if hadEscapes := p.at-from != len(name)+len(`"":`); hadEscapes && bytes.IndexByte(name, 0) >= 0 {
		return errNUL
	}
	return nil
}

func (p *parser) value(depth int) (bson.Type, error) {
	switch {
	case p.skip('"'):
		start := len(p.out)
		p.out = append(p.out, 0, 0, 0, 0)
		if !p.unquote() {
			return 0, errSyntax
		}
		p.out = append(p.out, 0)
		bsoncore.UpdateLength(p.out, int32(start), int32(len(p.out)-start-4))
		return bson.TypeString, nil
	case p.skip('{'):
		if t, ok := p.typed(); ok {
			return t, nil
		}
		return bson.TypeEmbeddedDocument, p.container('}', depth+1)
	case p.skip('['):
		return bson.TypeArray, p.container(']', depth+1)
	case p.skipAll("true"):
		p.out = append(p.out, 1)
		return bson.TypeBoolean, nil
	case p.skipAll("false"):
		p.out = append(p.out, 0)
		return bson.TypeBoolean, nil
	case p.skipAll("null"):
		return bson.TypeNull, nil
	}
	return 0, ErrBareNumber // or no JSON, which ParseCanonical finds out
}

var shortUnescapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// unquote appends a string's text, reading from after its opening quote to after its closing one.
func (p *parser) unquote() bool {
	pending := p.at // text[pending:at] is yet to be copied as it is
	for at := p.at; ; {
		if at += ordinaryPrefix(p.text[at:]); at == len(p.text) {
			return false
		}
		c := p.text[at]
		if c >= 0x80 {
			for at++; at < len(p.text) && p.text[at] >= 0x80; {
				at++
			}
			continue
		}
		p.out = append(p.out, p.text[pending:at]...)
		switch {
		case c == '"':
			p.at = at + 1
			return true
		case c != '\\' || at+1 == len(p.text):
			return false
		case shortUnescapes[p.text[at+1]] == 0:
			return p.unquoteRest(at)
		}
		p.out = append(p.out, shortUnescapes[p.text[at+1]])
		at += 2
		pending = at
	}
}

// unquoteRest leaves the rest of a string, from a \u escape on, to encoding/json.
func (p *parser) unquoteRest(from int) bool {
	p.at = stringEnd(p.text, from)
	var rest string
	err := json.Unmarshal(append([]byte{'"'}, p.text[from:p.at]...), &rest)
	p.out = append(p.out, rest...)
	return err == nil
}

// stringEnd returns the offset after the quote that closes the string around
// text[at], or else the length of text.
func stringEnd(text []byte, at int) int {
	for ; at < len(text) && text[at] != '"'; at++ {
		if text[at] == '\\' {
			at++
		}
	}
	return min(at+1, len(text))
}
