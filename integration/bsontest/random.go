package bsontest

import (
	"math"
	"math/rand/v2"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Random makes documents of every BSON type, with a liking for edge values.
type Random struct {
	*rand.Rand
	keys []string
}

// NewRandom returns a seeded source. Its documents draw their keys from those
// given, or else have any keys at all.
func NewRandom(seed uint64, keys ...string) *Random {
	return &Random{Rand: rand.New(rand.NewPCG(seed, 0)), keys: keys}
}

// Document returns a document with up to depth levels of containers below it, and no key twice.
func (r *Random) Document(depth int) bson.D {
	doc, used := bson.D{}, map[string]bool{}
	for range r.IntN(6) {
		if key := r.Key(); !used[key] {
			used[key] = true
			doc = append(doc, bson.E{Key: key, Value: r.Value(depth)})
		}
	}
	return doc
}

// Key returns a field name.
func (r *Random) Key() string {
	if len(r.keys) > 0 {
		return pick(r, r.keys...)
	}
	return strings.ReplaceAll(r.text(), "\x00", "")
}

// Value returns a scalar or, while depth allows, a bson.D or a bson.A.
func (r *Random) Value(depth int) any {
	switch choice := r.IntN(5); {
	case depth > 0 && choice == 0:
		return r.Document(depth - 1)
	case depth > 0 && choice == 1:
		array := bson.A{}
		for range r.IntN(4) {
			array = append(array, r.Value(depth-1))
		}
		return array
	}
	return r.scalar()
}

func (r *Random) scalar() any {
	id := bson.ObjectID(r.bytes(12))
	switch r.IntN(16) {
	case 0, 1:
		return r.text()
	case 2:
		return int32(r.integer() >> 32)
	case 3:
		return pick(r, r.integer(), int64(r.IntN(20000)), 1<<53, 1<<53+1, math.MinInt64)
	case 4:
		return pick(r, math.Float64frombits(r.Uint64()), math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 1e-4, 1e6, 1e21)
	case 5, 6:
		return float64(r.integer()>>20) / math.Pow10(r.IntN(10))
	case 7:
		return bson.DateTime(pick(r, r.integer(), r.Int64N(4e12), r.Int64N(4e9)*1000, -62167219200000-r.Int64N(2), 253402300800000-r.Int64N(2)))
	case 8:
		return pick[any](r, true, false, nil, id)
	case 9:
		return bson.Binary{Subtype: pick[byte](r, 0, 2, 3, 4, 0x80), Data: r.bytes(pick(r, 1, 2, 16, 33))}
	case 10:
		// Exponents near zero, where the notation changes, and coefficients of every length.
		return bson.NewDecimal128(r.Uint64()&(1<<63)|uint64(6130+r.IntN(55))<<49|r.Uint64()>>(16+r.IntN(90)), r.Uint64()>>r.IntN(65))
	case 11:
		return bson.Timestamp{T: r.Uint32(), I: r.Uint32()}
	case 12:
		return bson.Regex{Pattern: r.Key(), Options: pick(r, "", "i", "imx")}
	}
	return pick[any](r, bson.Undefined{}, bson.MinKey{}, bson.MaxKey{}, bson.Symbol(r.text()), bson.JavaScript(r.text()),
		bson.DBPointer{DB: "db.c", Pointer: id}, bson.CodeWithScope{Code: "f()", Scope: bson.D{{Key: "x", Value: r.text()}}})
}

func (r *Random) integer() int64 { return int64(r.Uint64()) >> r.IntN(64) }

func (r *Random) bytes(n int) []byte {
	data := make([]byte, n)
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	return data
}

// text puts awkward characters at every offset within a word.
func (r *Random) text() string {
	var text strings.Builder
	for range r.IntN(4) {
		text.WriteString("the quick brown fox! #[jumps] over ~the lazy dog"[:r.IntN(pick(r, 9, 18, 48))])
		text.WriteString(pick(r, "", "", "", `"`, `\`, "\n", "\x00", "\x1f", "\x7f", "<", "é", "日本", "😀", "\u2028", "\ufffd", "\xdc", "\xed\xa0\x80", string(r.bytes(1))))
	}
	return text.String()
}

func pick[T any](r *Random, options ...T) T { return options[r.IntN(len(options))] }
