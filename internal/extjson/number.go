package extjson

import (
	"bytes"
	"math"
	"strconv"
)

func appendInt32(dst []byte, n int32, mode Mode) []byte {
	if mode != Canonical {
		return appendInt(dst, int64(n))
	}
	return append(appendInt(append(dst, `{"$numberInt":"`...), int64(n)), `"}`...)
}

func appendInt64(dst []byte, n int64, mode Mode) []byte {
	if mode != Canonical {
		return appendInt(dst, n)
	}
	return append(appendInt(append(dst, `{"$numberLong":"`...), n), `"}`...)
}

// appendInt spares small numbers the buffer and the copy of strconv.
func appendInt(dst []byte, n int64) []byte {
	switch u := uint64(n); {
	case u < 10:
		return append(dst, '0'+byte(u))
	case u < 100:
		return appendPair(dst, uint(u))
	case u < 1000:
		return appendPair(append(dst, '0'+byte(u/100)), uint(u%100))
	case u < 10000:
		return appendPair(appendPair(dst, uint(u/100)), uint(u%100))
	}
	return strconv.AppendInt(dst, n, 10)
}

// appendPair appends n, which is below 100, as two digits.
func appendPair(dst []byte, n uint) []byte {
	return append(dst, '0'+byte(n/10), '0'+byte(n%10))
}

// IsPlainDouble reports whether JSON has a number for f. Plain writes the others as null.
func IsPlainDouble(f float64) bool {
	return math.Abs(f) <= math.MaxFloat64
}

func appendDouble(dst []byte, f float64, mode Mode) []byte {
	finite := IsPlainDouble(f)
	if finite && mode != Canonical {
		return appendFinite(dst, f, mode)
	}
	if mode == Plain {
		return append(dst, "null"...)
	}
	dst = append(dst, `{"$numberDouble":"`...)
	switch {
	case finite:
		dst = appendFinite(dst, f, mode)
	case f > 0:
		dst = append(dst, "Infinity"...)
	case f < 0:
		dst = append(dst, "-Infinity"...)
	default:
		dst = append(dst, "NaN"...)
	}
	return append(dst, `"}`...)
}

// appendFinite appends the shortest digits that read back as f, always with a
// point or an exponent so that no reader takes it for an integer.
func appendFinite(dst []byte, f float64, mode Mode) []byte {
	abs := math.Abs(f)
	// Prices and coordinates have few decimals. Twelve digits that read back
	// as f are its shortest form, since doubles tell fifteen apart.
	if abs >= 1e-4 && abs < 1e6 {
		if millionths := int64(abs*1e6 + 0.5); float64(millionths)/1e6 == abs {
			if f < 0 {
				dst = append(dst, '-')
			}
			return appendMillionths(dst, uint64(millionths))
		}
	}
	format := byte('G')
	if mode == Plain && abs >= 1 && abs < 1e21 {
		format = 'f'
	}
	start := len(dst)
	dst = strconv.AppendFloat(dst, f, format, -1, 64)
	if digits := dst[start:]; bytes.IndexByte(digits, '.') < 0 && bytes.IndexByte(digits, 'E') < 0 {
		dst = append(dst, ".0"...)
	}
	return dst
}

func appendMillionths(dst []byte, n uint64) []byte {
	fraction := uint(n % 1e6)
	dst = appendPair(append(appendInt(dst, int64(n/1e6)), '.'), fraction/1e4)
	if rest := fraction % 1e4; rest != 0 {
		dst = appendPair(dst, rest/100)
		if rest%100 != 0 {
			dst = appendPair(dst, rest%100)
		}
	}
	if last := len(dst) - 1; dst[last] == '0' {
		return dst[:last]
	}
	return dst
}
