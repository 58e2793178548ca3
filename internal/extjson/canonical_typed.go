package extjson

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"math"
	"slices"
	"strconv"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// driverOpenings start the canonical form of the values that are left to the
// driver. They leave out the relaxed and legacy forms that it would also take.
var driverOpenings = []string{
	`"$timestamp":{`, `"$binary":{`, `"$numberDecimal":"`, `"$regularExpression":{`, `"$symbol":"`,
	`"$code":"`, `"$dbPointer":{`, `"$minKey":1}`, `"$maxKey":1}`, `"$undefined":true}`,
}

// typed reads a typed value from after its opening brace. It reads nothing if the
// object is a document. Keys are matched as they are written, so one with an
// escaped dollar sign is always a field name.
func (p *parser) typed() (bson.Type, bool) {
	start, written := p.at, len(p.out)
	if !p.skipAll(`"$`) {
		return 0, false
	}
	if t, ok := p.common(); ok {
		return t, true
	}
	p.at, p.out = start, p.out[:written]
	if slices.ContainsFunc(driverOpenings, p.skipAll) {
		end := objectEnd(p.text, start)
		if value, err := ParseValue(p.text[start-1 : end]); err == nil {
			p.at, p.out = end, append(p.out, value.Value...)
			return value.Type, true
		}
	}
	p.at = start
	return 0, false
}

// common reads the usual types from after the dollar sign, many times faster than the driver.
func (p *parser) common() (bson.Type, bool) {
	switch {
	case p.skipAll(`numberInt":"`):
		n, ok := p.integer(math.MinInt32, math.MaxInt32)
		p.out = bsoncore.AppendInt32(p.out, int32(n))
		return bson.TypeInt32, ok && p.skipAll(`"}`)
	case p.skipAll(`numberLong":"`):
		return bson.TypeInt64, p.long() && p.skipAll(`"}`)
	case p.skipAll(`date":{"$numberLong":"`):
		return bson.TypeDateTime, p.long() && p.skipAll(`"}}`)
	case p.skipAll(`numberDouble":"`):
		f, err := strconv.ParseFloat(string(p.untilQuote()), 64)
		p.out = bsoncore.AppendDouble(p.out, f)
		return bson.TypeDouble, err == nil && p.skipAll(`"}`)
	case p.skipAll(`oid":"`):
		return bson.TypeObjectID, p.objectID() && p.skipAll(`"}`)
	case p.skipAll(`timestamp":{"t":`):
		return bson.TypeTimestamp, p.timestamp() && p.skipAll(`}}`)
	case p.skipAll(`binary":{"base64":"`):
		return bson.TypeBinary, p.binary() && p.skipAll(`"}}`)
	case p.skipAll(`numberDecimal":"`):
		return bson.TypeDecimal128, p.shortDecimal() && p.skipAll(`"}`)
	}
	return 0, false
}

// untilQuote reads up to the next quote, and reads nothing if there is none.
func (p *parser) untilQuote() []byte {
	start := p.at
	p.at += max(bytes.IndexByte(p.text[start:], '"'), 0)
	return p.text[start:p.at]
}

// digits reads decimal digits onto the end of n, and counts them. More than 19 overflow.
func (p *parser) digits(n uint64) (_ uint64, count int) {
	for _, c := range p.text[p.at:] {
		if c < '0' || c > '9' {
			break
		}
		n, count = n*10+uint64(c-'0'), count+1
	}
	p.at += count
	return n, count
}

// integer takes only the canonical spelling: no plus, no leading zero and no -0.
func (p *parser) integer(least, most int64) (n int64, ok bool) {
	negative := p.skip('-')
	size, count := p.digits(0)
	if count == 0 || count > 19 || p.text[p.at-count] == '0' && (count > 1 || negative) {
		return 0, false
	}
	if negative {
		return -int64(size), size <= uint64(-least)
	}
	return int64(size), size <= uint64(most)
}

func (p *parser) long() bool {
	n, ok := p.integer(math.MinInt64, math.MaxInt64)
	p.out = bsoncore.AppendInt64(p.out, n)
	return ok
}

func (p *parser) objectID() bool {
	text, start := p.untilQuote(), len(p.out)
	var err error
	p.out, err = hex.AppendDecode(p.out, text)
	var lowercase [2 * objectIDSize]byte
	return err == nil && len(text) == len(lowercase) && bytes.Equal(text, hex.AppendEncode(lowercase[:0], p.out[start:]))
}

func (p *parser) timestamp() bool {
	t, ok := p.integer(0, math.MaxUint32)
	if !ok || !p.skipAll(`,"i":`) {
		return false
	}
	i, ok := p.integer(0, math.MaxUint32)
	p.out = bsoncore.AppendTimestamp(p.out, uint32(t), uint32(i))
	return ok
}

// binary leaves the old subtype, which repeats its length, to the driver.
func (p *parser) binary() bool {
	text, start := p.untilQuote(), len(p.out)
	out, err := base64.StdEncoding.AppendDecode(append(p.out, 0, 0, 0, 0, 0), text)
	// The decoder passes over line breaks, which no JSON string holds.
	size := len(out) - start - 5
	if err != nil || base64.StdEncoding.EncodedLen(size) != len(text) || !p.skipAll(`","subType":"`) {
		return false
	}
	digits := p.untilQuote()
	if len(digits) != 2 {
		return false
	}
	subtype := out[start+4 : start+5]
	_, err = hex.Decode(subtype, digits)
	p.out = bsoncore.UpdateLength(out, int32(start), int32(size))
	return err == nil && subtype[0] != bson.TypeBinaryBinaryOld
}

// shortDecimal reads one of at most 19 digits and with no exponent, such as a price.
func (p *parser) shortDecimal() bool {
	var high uint64
	if p.skip('-') {
		high = 1 << 63
	}
	coefficient, whole := p.digits(0)
	fraction := 0
	if p.skip('.') {
		coefficient, fraction = p.digits(coefficient)
	}
	p.out = bsoncore.AppendDecimal128(p.out, high|uint64(exponentBias-fraction)<<49, coefficient)
	return whole > 0 && whole+fraction <= 19
}

// objectEnd returns the offset after the object that opens just before text[at],
// or else the length of text.
func objectEnd(text []byte, at int) int {
	for open := 1; open > 0 && at < len(text); {
		c := text[at]
		at++
		switch c {
		case '"':
			at = stringEnd(text, at)
		case '{':
			open++
		case '}':
			open--
		}
	}
	return at
}
