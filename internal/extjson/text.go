package extjson

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

const (
	hexDigits = "0123456789abcdef"
	eachByte  = 0x0101010101010101
)

// special is zero when the eight bytes of word can be copied into a JSON string
// unchecked. Otherwise its lowest set bit lies in the first byte that is a
// control character, a quote, a backslash or not ASCII.
func special(word uint64) uint64 {
	// Flipping bit 1 maps the quote to 0x20 and keeps controls below it, so one
	// subtraction borrows for both.
	controlOrQuote := (word ^ 0x02*eachByte) - 0x21*eachByte
	backslash := (word ^ '\\'*eachByte) - eachByte
	return (controlOrQuote | backslash | word) & (0x80 * eachByte)
}

// ordinaryPrefix returns how many bytes of text precede its first special one.
func ordinaryPrefix(text []byte) int {
	rest := text
	for len(rest) >= 32 {
		if special(binary.LittleEndian.Uint64(rest))|special(binary.LittleEndian.Uint64(rest[8:]))|
			special(binary.LittleEndian.Uint64(rest[16:]))|special(binary.LittleEndian.Uint64(rest[24:])) != 0 {
			break
		}
		rest = rest[32:]
	}
	n := len(text) - len(rest)
	for ; n < len(text) && n+8 <= cap(text); n += 8 {
		if found := special(binary.LittleEndian.Uint64(text[n : n+8])); found != 0 {
			return min(n+bits.TrailingZeros64(found)/8, len(text))
		}
	}
	for n < len(text) && special(uint64(text[n]))&0x80 == 0 {
		n++
	}
	return min(n, len(text))
}

func appendQuoted(dst, text []byte) []byte {
	// A short, ordinary string is checked and copied as two words.
	if at := len(dst); len(text) < 16 && cap(text) >= 16 && cap(dst)-at >= 17 {
		low, high := binary.LittleEndian.Uint64(text[:8]), binary.LittleEndian.Uint64(text[8:16])
		ordinary := bits.TrailingZeros64(special(low)) / 8
		if ordinary == 8 {
			ordinary += bits.TrailingZeros64(special(high)) / 8
		}
		if ordinary >= len(text) {
			quoted := dst[at : at+17]
			quoted[0] = '"'
			binary.LittleEndian.PutUint64(quoted[1:], low)
			binary.LittleEndian.PutUint64(quoted[9:], high)
			quoted[len(text)+1] = '"'
			return dst[:at+len(text)+2]
		}
	}
	return append(appendEscaped(append(dst, '"'), text), '"')
}

func appendEscaped(dst, text []byte) []byte {
	pending := 0 // text[pending:i] is yet to be copied as it is
	for i := ordinaryPrefix(text); i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		// U+2028 and U+2029 end a line in older JavaScript, so the driver escapes them.
		if size == 1 || r == '\u2028' || r == '\u2029' {
			dst = appendEscape(append(dst, text[pending:i]...), r)
			pending = i + size
		}
		if i += size; i < len(text) && text[i] < utf8.RuneSelf {
			i += ordinaryPrefix(text[i:])
		}
	}
	return append(dst, text[pending:]...)
}

var shortEscapes = [...]byte{'"': '"', '\\': '\\', '\b': 'b', '\f': 'f', '\n': 'n', '\r': 'r', '\t': 't'}

func appendEscape(dst []byte, r rune) []byte {
	if int(r) < len(shortEscapes) && shortEscapes[r] != 0 {
		return append(dst, '\\', shortEscapes[r])
	}
	return append(dst, '\\', 'u', hexDigits[r>>12&0xf], hexDigits[r>>8&0xf], hexDigits[r>>4&0xf], hexDigits[r&0xf])
}
