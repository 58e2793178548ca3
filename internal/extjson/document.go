package extjson

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// appendValue appends the value of type t at the start of src, and returns how
// many bytes of src it took. depth counts the containers around it.
func appendValue(dst []byte, t bson.Type, src []byte, mode Mode, depth int) (out []byte, size int, err error) {
	switch t {
	case bson.TypeString:
		if text, ok := readString(src); ok {
			return appendQuoted(dst, text), len(text) + stringOverhead, nil
		}
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		return appendContainer(dst, t, src, mode, depth+1)
	case bson.TypeInt32:
		if len(src) >= 4 {
			return appendInt32(dst, int32(binary.LittleEndian.Uint32(src)), mode), 4, nil
		}
	case bson.TypeInt64:
		if len(src) >= 8 {
			return appendInt64(dst, int64(binary.LittleEndian.Uint64(src)), mode), 8, nil
		}
	case bson.TypeDouble:
		if len(src) >= 8 {
			return appendDouble(dst, math.Float64frombits(binary.LittleEndian.Uint64(src)), mode), 8, nil
		}
	case bson.TypeDateTime:
		if len(src) >= 8 {
			return appendDate(dst, int64(binary.LittleEndian.Uint64(src)), mode), 8, nil
		}
	case bson.TypeObjectID:
		if len(src) >= objectIDSize {
			return appendObjectID(dst, src[:objectIDSize], mode), objectIDSize, nil
		}
	case bson.TypeBoolean:
		if len(src) >= 1 && src[0] == 0 {
			return append(dst, "false"...), 1, nil
		}
		if len(src) >= 1 && src[0] == 1 {
			return append(dst, "true"...), 1, nil
		}
	case bson.TypeNull:
		return append(dst, "null"...), 0, nil
	default:
		return appendUncommon(dst, t, src, mode, depth)
	}
	return nil, 0, malformed(t)
}

// appendContainer is appendValue for a document or an array.
func appendContainer(dst []byte, t bson.Type, src []byte, mode Mode, depth int) (out []byte, size int, err error) {
	if depth > MaxDepth {
		return nil, 0, ErrTooDeep
	}
	size = readLength(src)
	if size < 5 || size > len(src) || src[size-1] != 0 {
		return nil, 0, malformed(t)
	}
	opening, closing := byte('{'), byte('}')
	if t == bson.TypeArray {
		opening, closing = '[', ']'
	}
	if size == 5 {
		return append(dst, opening, closing), size, nil
	}

	dst = append(dst, opening)
	// Each element's place depends on the last one's, and that chain sets the
	// pace. An offset keeps it shorter than reslicing would.
	src = src[:size-1]
	for at := 4; at < len(src); {
		elementType := bson.Type(src[at])
		at++

		// Most keys are short and need no escape, so that their first special
		// byte is the terminator: two words find it and are the copy too.
		var low, high uint64
		keyLen := len(src)
		if at+16 <= cap(src) {
			words := (*[16]byte)(src[at : at+16])
			low, high = binary.LittleEndian.Uint64(words[:8]), binary.LittleEndian.Uint64(words[8:])
			if found := special(low); found != 0 {
				keyLen = bits.TrailingZeros64(found) >> 3
			} else if found := special(high); found != 0 {
				keyLen = 8 + bits.TrailingZeros64(found)>>3
			}
		}
		short := at+keyLen < len(src) && src[at+keyLen] == 0
		if !short {
			if keyLen = bytes.IndexByte(src[at:], 0); keyLen < 0 {
				return nil, 0, malformed(t)
			}
		}
		switch n := len(dst); {
		case t == bson.TypeArray:
		case short && n+19 <= cap(dst):
			key := (*[19]byte)(dst[n : n+19])
			key[0] = '"'
			binary.LittleEndian.PutUint64(key[1:], low)
			binary.LittleEndian.PutUint64(key[9:], high)
			key[keyLen+1], key[keyLen+2] = '"', ':'
			dst = dst[:n+keyLen+3]
		default:
			dst = append(appendQuoted(dst, src[at:at+keyLen]), ':')
		}
		at += keyLen + 1

		if elementType == bson.TypeString { // the commonest type is spared a call
			if text, ok := readString(src[at:]); ok {
				at += len(text) + stringOverhead
				dst = append(appendQuoted(dst, text), ',')
				continue
			}
		}
		var taken int
		if dst, taken, err = appendValue(dst, elementType, src[at:], mode, depth); err != nil {
			return nil, 0, err
		}
		dst = append(dst, ',')
		at += taken
	}
	dst[len(dst)-1] = closing
	return dst, size, nil
}

// readLength returns the length that src starts with; it is negative if there is none.
func readLength(src []byte) int {
	if len(src) < 4 {
		return -1
	}
	return int(int32(binary.LittleEndian.Uint32(src)))
}

// stringOverhead is the size of a BSON string's length and terminator.
const stringOverhead = 5

func readString(src []byte) (text []byte, ok bool) {
	n := readLength(src)
	if n < 1 || n > len(src)-4 || src[n+3] != 0 {
		return nil, false
	}
	return src[4 : n+3], true
}
