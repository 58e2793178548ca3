package extjson

import (
	"bytes"
	"encoding/binary"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// appendUncommon is appendValue for the types that are kept off its hot path.
func appendUncommon(dst []byte, t bson.Type, src []byte, mode Mode, depth int) (out []byte, size int, err error) {
	switch t {
	case bson.TypeBinary:
		if n := readLength(src); n >= 0 && n <= len(src)-5 {
			return appendBinary(dst, src[4], src[5:5+n], mode), 5 + n, nil
		}
	case bson.TypeDecimal128:
		if len(src) >= 16 {
			dst = append(openWrapper(dst, `{"$numberDecimal":`, mode), '"')
			dst = appendDecimal(dst, binary.LittleEndian.Uint64(src[8:]), binary.LittleEndian.Uint64(src))
			return closeWrapper(append(dst, '"'), mode), 16, nil
		}
	case bson.TypeTimestamp:
		if len(src) >= 8 {
			dst = openWrapper(dst, `{"$timestamp":`, mode)
			dst = appendInt(append(dst, `{"t":`...), int64(binary.LittleEndian.Uint32(src[4:])))
			dst = appendInt(append(dst, `,"i":`...), int64(binary.LittleEndian.Uint32(src)))
			return closeWrapper(append(dst, '}'), mode), 8, nil
		}
	case bson.TypeJavaScript, bson.TypeSymbol:
		if text, ok := readString(src); ok {
			wrapper := `{"$code":`
			if t == bson.TypeSymbol {
				wrapper = `{"$symbol":`
			}
			return closeWrapper(appendQuoted(openWrapper(dst, wrapper, mode), text), mode), len(text) + stringOverhead, nil
		}
	case bson.TypeRegex:
		pattern, rest, _ := bytes.Cut(src, []byte{0})
		if options, _, ok := bytes.Cut(rest, []byte{0}); ok {
			return appendRegex(dst, pattern, options, mode), len(pattern) + len(options) + 2, nil
		}
	case bson.TypeUndefined:
		if mode == Plain {
			return append(dst, "null"...), 0, nil
		}
		return append(dst, `{"$undefined":true}`...), 0, nil
	default:
		if mode != Plain {
			return appendOpaque(dst, t, src, mode, depth)
		}
		start := len(dst)
		if dst, size, err = appendOpaque(dst, t, src, Canonical, depth); err != nil {
			return nil, 0, err
		}
		end := len(dst)
		return slices.Delete(appendQuoted(dst, dst[start:end:end]), start, end), size, nil
	}
	return nil, 0, malformed(t)
}

// appendOpaque is appendValue for the types with no ordinary form, which Plain
// writes as a string that holds their canonical Extended JSON.
func appendOpaque(dst []byte, t bson.Type, src []byte, mode Mode, depth int) (out []byte, size int, err error) {
	switch t {
	case bson.TypeMinKey:
		return append(dst, `{"$minKey":1}`...), 0, nil
	case bson.TypeMaxKey:
		return append(dst, `{"$maxKey":1}`...), 0, nil
	case bson.TypeDBPointer:
		namespace, ok := readString(src)
		if size = len(namespace) + stringOverhead + objectIDSize; ok && size <= len(src) {
			dst = appendQuoted(append(dst, `{"$dbPointer":{"$ref":`...), namespace)
			dst = appendObjectID(append(dst, `,"$id":`...), src[size-objectIDSize:size], mode)
			return append(dst, "}}"...), size, nil
		}
	case bson.TypeCodeWithScope:
		if size = readLength(src); size < 4 || size > len(src) {
			break
		}
		code, ok := readString(src[4:size])
		if !ok {
			break
		}
		scope := src[4+len(code)+stringOverhead : size]
		if readLength(scope) != len(scope) {
			break
		}
		dst = append(appendQuoted(append(dst, `{"$code":`...), code), `,"$scope":`...)
		if dst, _, err = appendValue(dst, bson.TypeEmbeddedDocument, scope, mode, depth); err != nil {
			return nil, 0, err
		}
		return append(dst, '}'), size, nil
	}
	return nil, 0, malformed(t)
}

func openWrapper(dst []byte, wrapper string, mode Mode) []byte {
	if mode == Plain {
		return dst
	}
	return append(dst, wrapper...)
}

func closeWrapper(dst []byte, mode Mode) []byte {
	if mode == Plain {
		return dst
	}
	return append(dst, '}')
}

func appendRegex(dst, pattern, options []byte, mode Mode) []byte {
	before, between, after := `{"$regularExpression":{"pattern":"`, `","options":"`, `"}}`
	if mode == Plain {
		before, between, after = `"/`, `/`, `"`
	}
	dst = append(appendEscaped(append(dst, before...), pattern), between...)

	start := len(dst)
	dst = appendEscaped(dst, options)
	// Extended JSON wants the options in order. Real ones are letters; sorting
	// anything else would break up its escapes.
	if ordinaryPrefix(options) == len(options) {
		slices.Sort(dst[start:])
	}
	return append(dst, after...)
}
