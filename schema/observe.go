package schema

import (
	"bytes"
	"encoding/binary"
	"math"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"github.com/mongocdc/mongocdc/internal/extjson"
)

// walk widens shapes in place in one pass over a document's bytes. It knows no
// limits but one: it stops when full, so that its caller can apply them and
// start again before a single huge document has built a huge tree.
type walk struct {
	widened bool
	added   int // shapes
}

func (w *walk) full() bool { return w.added > maxShapes }

// stop is the size of a value that is malformed, or in which the walk became full.
const stop = -1

// timestampFields has the shape that plain JSON gives a BSON timestamp.
var timestampFields = bsoncore.NewDocumentBuilder().AppendInt64("t", 0).AppendInt64("i", 0).Build()

// value widens s by the value of type t at the start of src, and returns its size.
func (w *walk) value(s *shape, t bson.Type, src []byte) (size int) {
	var kind kinds
	switch {
	case t == bson.TypeString && len(src) >= 4:
		kind, size = kindString, 4+int(binary.LittleEndian.Uint32(src))
	case t == bson.TypeInt32:
		kind, size = kindInt32, 4
	case t == bson.TypeEmbeddedDocument || t == bson.TypeArray:
		return w.container(s, t, src)
	case t == bson.TypeTimestamp && len(src) >= 8:
		if w.container(s, bson.TypeEmbeddedDocument, timestampFields) == stop {
			return stop
		}
		return 8
	default:
		kind, size = scalar(t, src)
	}
	if size < 0 || size > len(src) {
		return stop
	}
	if s.kinds&(kind|kindAny) == 0 {
		s.kinds |= kind
		s.required = s.required && kind != kindNull
		w.widened = true
	}
	return size
}

// scalar returns the kind that plain JSON gives the value at the start of src, and its size.
func scalar(t bson.Type, src []byte) (kind kinds, size int) {
	var word uint64
	if len(src) >= 8 {
		word = binary.LittleEndian.Uint64(src)
	}
	switch t {
	case bson.TypeBoolean:
		return kindBoolean, 1
	case bson.TypeNull, bson.TypeUndefined:
		return kindNull, 0
	case bson.TypeObjectID:
		return kindString, 12
	case bson.TypeInt64:
		if n := int64(word); n < -1<<53 || n > 1<<53 {
			return kindBigInt64, 8
		}
		return kindInt64, 8
	case bson.TypeDouble:
		if extjson.IsPlainDouble(math.Float64frombits(word)) {
			return kindDouble, 8
		}
		return kindNull, 8
	case bson.TypeDateTime:
		if extjson.IsPlainDate(int64(word)) {
			return kindDate, 8
		}
		return kindNull, 8
	}
	value, _, ok := bsoncore.ReadValue(src, bsoncore.Type(t))
	if !ok {
		return 0, stop
	}
	if t == bson.TypeBinary && !extjson.IsUUID(value.Data[4], len(value.Data)-5) {
		return kindBytes, len(value.Data)
	}
	return kindString, len(value.Data)
}

func (w *walk) container(s *shape, t bson.Type, src []byte) (size int) {
	if len(src) < 5 || w.full() {
		return stop
	}
	if size = int(binary.LittleEndian.Uint32(src)); size < 5 || size > len(src) {
		return stop
	}
	ok := true
	switch body := src[4 : size-1]; {
	case s.kinds == kindAny:
	case t == bson.TypeArray:
		if s.elements == nil {
			s.kinds, s.elements = s.kinds|kindArray, w.newShape()
		}
		ok = s.elements.kinds == kindAny || w.each(s.elements, body)
	case s.values != nil:
		ok = s.values.kinds == kindAny || w.each(s.values, body)
	default:
		ok = w.object(s, body)
	}
	if !ok {
		return stop
	}
	return size
}

func (w *walk) newShape() *shape {
	w.widened = true
	w.added++
	return &shape{}
}

// each widens s by every value in the body of an array or a map.
func (w *walk) each(s *shape, body []byte) bool {
	for len(body) > 0 {
		end := 1
		for end < len(body) && body[end] != 0 {
			end++
		}
		if end == len(body) {
			return false
		}
		size := w.value(s, bson.Type(body[0]), body[end+1:])
		if size == stop {
			return false
		}
		body = body[end+1+size:]
	}
	return true
}

func (w *walk) object(s *shape, body []byte) bool {
	if s.kinds&kindObject == 0 {
		s.kinds |= kindObject
		w.widened = true
	}
	s.visit++
	s.filled += min(1, len(body))
	met := 0
	// Documents mostly repeat their field order, so the field that came next
	// last time is tried before the map.
	for expected := &s.first; len(body) > 0; {
		t, rest := bson.Type(body[0]), body[1:]
		f := *expected
		var keyLen int
		if f != nil && len(rest) > len(f.name) && rest[len(f.name)] == 0 && string(rest[:len(f.name)]) == f.name {
			keyLen = len(f.name)
		} else {
			if keyLen = bytes.IndexByte(rest, 0); keyLen < 0 || w.full() {
				return false
			}
			f = w.field(s, rest[:keyLen])
			*expected = f
		}
		f.count++
		if f.required && f.seen != s.visit { // BSON allows a key twice
			f.seen = s.visit
			met++
		}
		size := w.value(&f.shape, t, rest[keyLen+1:])
		if size == stop {
			return false
		}
		body, expected = rest[keyLen+1+size:], &f.next
	}
	if met != s.demanded {
		w.relaxMissing(s)
	}
	return true
}

func (w *walk) field(s *shape, key []byte) *field {
	if f := s.fields[string(key)]; f != nil {
		return f
	}
	name := validName(string(key))
	if f := s.fields[name]; f != nil {
		return f
	}
	return s.add(name, w.newShape())
}

// validName replaces each byte that is not UTF-8 with U+FFFD, as the JSON does.
func validName(key string) string {
	return string([]rune(key))
}

// relaxMissing makes optional the required fields that the object just observed lacks.
func (w *walk) relaxMissing(s *shape) {
	s.demanded = 0
	for _, f := range s.fields {
		switch {
		case !f.required:
		case f.seen == s.visit:
			s.demanded++
		default:
			f.required, w.widened = false, true
		}
	}
}
