package extjson

import (
	"bytes"
	"math/bits"
	"strconv"
)

const exponentBias = 6176

// appendDecimal appends the text of an IEEE 754 decimal128 in the binary
// integer encoding. The driver's Decimal128.String does the same, but allocates.
func appendDecimal(dst []byte, high, low uint64) []byte {
	const (
		exponentMask = 1<<14 - 1
		maxDigits    = 34
	)
	combination := high >> 58 & 0x1f
	if combination == 0x1f {
		return append(dst, "NaN"...)
	}
	if high>>63 == 1 {
		dst = append(dst, '-')
	}
	if combination == 0x1e {
		return append(dst, "Infinity"...)
	}

	exponent := int(high>>49&exponentMask) - exponentBias
	if combination>>3 == 3 {
		// This form holds only coefficients that are out of range, and so count as zero.
		exponent, high, low = int(high>>47&exponentMask)-exponentBias, 0, 0
	}
	upper, lower := bits.Div64(high&(1<<49-1), low, 1e18)
	var buffer [maxDigits + 2]byte
	digits := buffer[:0]
	if upper == 0 {
		digits = strconv.AppendUint(digits, lower, 10)
	} else {
		// Adding 1e18 pads lower with zeros; the leading 1 is then removed.
		digits = strconv.AppendUint(digits, upper, 10)
		pad := len(digits)
		digits = strconv.AppendUint(digits, lower+1e18, 10)
		digits = append(digits[:pad], digits[pad+1:]...)
	}
	if len(digits) > maxDigits {
		digits = append(digits[:0], '0')
	}
	return appendScaled(dst, digits, exponent)
}

// appendScaled appends digits times ten to the exponent, keeping every digit.
func appendScaled(dst, digits []byte, exponent int) []byte {
	point := len(digits) + exponent
	switch {
	case exponent > 0 || point < -5:
		dst = append(append(dst, digits[0], '.'), digits[1:]...)
		dst = append(bytes.TrimSuffix(dst, []byte{'.'}), 'E')
		if point > 0 {
			dst = append(dst, '+')
		}
		return appendInt(dst, int64(point-1))
	case exponent == 0:
		return append(dst, digits...)
	case point > 0:
		return append(append(append(dst, digits[:point]...), '.'), digits[point:]...)
	}
	return append(append(dst, "0.00000"[:2-point]...), digits...)
}
