package exclude

import (
	"bytes"
	"encoding/binary"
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
	c.out, c.passed = append(c.out, c.src[c.passed:from]...), to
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
	header, body := c.target(start), c.src[:end-1]
	for at := start + 4; at < len(body); {
		t, nameLen := bsoncore.Type(body[at]), bytes.IndexByte(body[at+1:], 0)
		if nameLen < 0 {
			return extjson.ErrMalformed
		}
		name, valueAt := body[at+1:at+1+nameLen], at+nameLen+2
		value, _, ok := bsoncore.ReadValue(body[valueAt:], t)
		if !ok {
			return extjson.ErrMalformed
		}
		next := valueAt + len(value.Data)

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

func nests(t bsoncore.Type) bool {
	return t == bsoncore.TypeEmbeddedDocument || t == bsoncore.TypeArray
}

// framed reports whether src has the length and the last byte of a document.
func framed(src []byte) bool {
	return len(src) >= 5 && int(binary.LittleEndian.Uint32(src)) == len(src) && src[len(src)-1] == 0
}
