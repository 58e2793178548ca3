package exclude

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

// Document returns doc without its excluded fields: the same bytes when it has
// none. An excluded array element becomes null, so that the others keep their indexes.
func (p *Paths) Document(doc bson.Raw) (bson.Raw, error) {
	var buffer []byte
	return p.DocumentIn(&buffer, doc)
}

// DocumentIn is Document that appends to *buffer whatever it has to copy.
func (p *Paths) DocumentIn(buffer *[]byte, doc bson.Raw) (_ bson.Raw, err error) {
	for _, root := range p.Roots() {
		if doc, err = root.filter(buffer, doc, false); err != nil {
			return nil, err
		}
	}
	return doc, nil
}

// filter removes what is excluded below l from src, the document or array at l.
func (l Location) filter(buffer *[]byte, src []byte, isArray bool) ([]byte, error) {
	c := cutter{src: src, out: *buffer}
	start := len(c.out)
	if err := c.container(l, 0, len(src), isArray, 0); err != nil || c.passed == 0 {
		return src, err
	}
	c.cut(len(src), len(src))
	*buffer = c.out
	return slices.Clip((*buffer)[start:]), nil
}

// cutter copies src to out but for what it cuts, and copies nothing before the
// first cut. src[:passed] has been copied or cut.
type cutter struct {
	src, out []byte
	passed   int
}

func (c *cutter) cut(from, to int) {
	if c.passed == 0 {
		c.out = slices.Grow(c.out, len(c.src))
	}
	if from > c.passed {
		c.out = append(c.out, c.src[c.passed:from]...)
	}
	c.passed = to
}

// target returns where in out the byte src[at] will be, if nothing more is cut before it.
func (c *cutter) target(at int) int { return len(c.out) + at - c.passed }

// container cuts what is excluded below l from the document or array src[start:end].
func (c *cutter) container(l Location, start, end int, isArray bool, depth int) error {
	if depth >= extjson.MaxDepth {
		return extjson.ErrTooDeep
	}
	if !framed(c.src[start:end]) {
		return extjson.ErrMalformed
	}
	header, body, initials := c.target(start), c.src[:end-1], l.initials()
	for at := start + 4; at < len(body); {
		t, valueAt := bsoncore.Type(body[at]), nameEnd(body, at+1)+1
		if valueAt > len(body) {
			return extjson.ErrMalformed
		}
		name, size := body[at+1:valueAt-1], valueSize(t, body[valueAt:])
		if size < 0 || size > len(body)-valueAt {
			return extjson.ErrMalformed
		}
		next := valueAt + size
		// Most names lead nowhere, and show it by their first byte.
		if !isArray && !initials[body[at+1]] {
			if l.allowing {
				c.cut(at, next)
			}
			at = next
			continue
		}

		var below Location
		if isArray {
			below = l.element(name)
		} else {
			below = l.Field(name)
		}
		switch excluded := below.Excluded(); {
		case excluded && !isArray:
			c.cut(at, next)
		case excluded || below.OnTheWay() && !nests(t):
			typeAt := c.target(at)
			c.cut(valueAt, next)
			c.out[typeAt] = byte(bsoncore.TypeNull)
		case !below.settled() && nests(t):
			if err := c.container(below, valueAt, next, t == bsoncore.TypeArray, depth+1); err != nil {
				return err
			}
		}
		at = next
	}
	if c.passed > start {
		binary.LittleEndian.PutUint32(c.out[header:], uint32(c.target(end)-header))
	}
	return nil
}

// nameEnd returns the offset of the first zero from body[at] on, or len(body).
// Names are short, so a word at a time beats a call to bytes.IndexByte.
func nameEnd(body []byte, at int) int {
	const eachByte = 0x0101010101010101
	for ; at+8 <= len(body); at += 8 {
		word := binary.LittleEndian.Uint64(body[at:])
		if zeros := (word - eachByte) &^ word & (0x80 * eachByte); zeros != 0 {
			return at + bits.TrailingZeros64(zeros)/8
		}
	}
	for at < len(body) && body[at] != 0 {
		at++
	}
	return at
}

var fixedSizes = [256]uint8{
	bsoncore.TypeBoolean: 1, bsoncore.TypeInt32: 4, bsoncore.TypeInt64: 8, bsoncore.TypeDouble: 8,
	bsoncore.TypeDateTime: 8, bsoncore.TypeObjectID: 12, bsoncore.TypeDecimal128: 16,
}

// valueSize returns the size that the value at the start of src claims, or a negative number.
func valueSize(t bsoncore.Type, src []byte) int {
	switch {
	case fixedSizes[t] > 0:
		return int(fixedSizes[t])
	case t == bsoncore.TypeString && len(src) >= 4:
		return 4 + int(binary.LittleEndian.Uint32(src))
	case nests(t) && len(src) >= 4:
		return int(binary.LittleEndian.Uint32(src))
	}
	if value, _, ok := bsoncore.ReadValue(src, t); ok {
		return len(value.Data)
	}
	return -1
}

func nests(t bsoncore.Type) bool {
	return t == bsoncore.TypeEmbeddedDocument || t == bsoncore.TypeArray
}

// framed reports whether src has the length and the last byte of a document.
func framed(src []byte) bool {
	return len(src) >= 5 && int(binary.LittleEndian.Uint32(src)) == len(src) && src[len(src)-1] == 0
}
