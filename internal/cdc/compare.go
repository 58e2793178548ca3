package cdc

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/big"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// SameValue compares two values as AppendComparable does.
func SameValue(a, b bson.RawValue) bool {
	return a.Equal(b) || bytes.Equal(AppendComparable(nil, a), AppendComparable(nil, b))
}

// ComparableID returns a document's _id as a map key. See AppendComparable.
func ComparableID(doc Document) string { return string(AppendComparable(nil, ID(doc))) }

// AppendComparable appends bytes that are equal for values that the server
// holds equal under the simple collation: numbers by value, whatever their type.
func AppendComparable(dst []byte, v bson.RawValue) []byte {
	switch v.Type {
	case bson.TypeInt32, bson.TypeInt64:
		return appendInteger(dst, v.AsInt64())
	case bson.TypeDouble:
		f := v.Double()
		if f == math.Trunc(f) && math.Abs(f) < 1<<63 {
			return appendInteger(dst, int64(f))
		}
		if exact := new(big.Rat).SetFloat64(f); exact != nil {
			return appendNumber(dst, exact)
		}
		return appendNonFinite(dst, math.IsNaN(f), f < 0)
	case bson.TypeDecimal128:
		d := v.Decimal128()
		digits, exponent, err := d.BigInt()
		if err != nil {
			return appendNonFinite(dst, d.IsNaN(), d.IsInf() < 0)
		}
		scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(max(exponent, -exponent))), nil)
		if exponent < 0 {
			return appendNumber(dst, new(big.Rat).SetFrac(digits, scale))
		}
		return appendNumber(dst, new(big.Rat).SetInt(digits.Mul(digits, scale)))
	case bson.TypeEmbeddedDocument, bson.TypeArray:
		dst = append(dst, byte(v.Type))
		for name, value := range Fields(v.Value) {
			dst = AppendComparable(append(append(append(dst, 1), name...), 0), value)
		}
		return append(dst, 0)
	case bson.TypeSymbol:
		return append(append(dst, byte(bson.TypeString)), v.Value...)
	default:
		return append(append(dst, byte(v.Type)), v.Value...)
	}
}

func appendInteger(dst []byte, n int64) []byte {
	return binary.AppendVarint(append(dst, byte(bson.TypeInt64)), n)
}

func appendNumber(dst []byte, n *big.Rat) []byte {
	if n.IsInt() && n.Num().IsInt64() {
		return appendInteger(dst, n.Num().Int64())
	}
	return append(append(append(dst, byte(bson.TypeDouble)), n.String()...), 0)
}

func appendNonFinite(dst []byte, nan, negative bool) []byte {
	dst = append(dst, byte(bson.TypeDecimal128))
	switch {
	case nan:
		return append(dst, '?')
	case negative:
		return append(dst, '-')
	default:
		return append(dst, '+')
	}
}
