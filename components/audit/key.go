package audit

import (
	"crypto/sha256"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// What this file computes is stored in records and searched for later, so its
// results must never change.

// digest stands for a value in the index, whatever its size and type.
type digest [16]byte

func digestOf(data []byte) digest {
	sum := sha256.Sum256(data)
	return digest(sum[:])
}

// valueDigest is the same for values that MongoDB takes for one key, such as 1 and 1.0.
func valueDigest(v bson.RawValue) digest { return digestOf(appendIdentity(nil, v)) }

func appendIdentity(dst []byte, v bson.RawValue) []byte {
	if number := exactNumber(v); number != nil {
		return fmt.Appendf(dst, "n%s;", number.RatString())
	}
	if !isContainer(v) {
		return fmt.Appendf(dst, "v%d:%d:%s", byte(v.Type), len(v.Value), v.Value)
	}
	dst = fmt.Appendf(dst, "c%d:", byte(v.Type))
	for _, e := range elements(v) {
		dst = appendIdentity(fmt.Appendf(dst, "k%s\x00", e.Key()), e.Value())
	}
	return append(dst, ';')
}

// exactNumber is nil for anything but a finite number.
func exactNumber(v bson.RawValue) *big.Rat {
	switch v.Type {
	case bson.TypeInt32, bson.TypeInt64:
		return big.NewRat(v.AsInt64(), 1)
	case bson.TypeDouble:
		return new(big.Rat).SetFloat64(v.Double())
	case bson.TypeDecimal128:
		if digits, exponent, err := v.Decimal128().BigInt(); err == nil {
			number, _ := new(big.Rat).SetString(digits.String() + "e" + strconv.Itoa(exponent))
			return number
		}
	}
	return nil
}

// shardDigest stands for the fields of a document key other than _id, in any
// order. It is empty if there are none.
func shardDigest(documentKey bson.Raw) string {
	var fields []string
	for _, e := range elements(documentValue(documentKey)) {
		if e.Key() != "_id" {
			fields = append(fields, string(appendIdentity([]byte(e.Key()+"\x00"), e.Value())))
		}
	}
	if len(fields) == 0 {
		return ""
	}
	slices.Sort(fields)
	sum := digestOf([]byte(strings.Join(fields, "")))
	return string(sum[:])
}

// origin tells apart the documents that have one _id.
type origin struct{ database, collection, shard string }

func (o origin) encode() []byte { return []byte(o.database + "\x00" + o.collection + "\x00" + o.shard) }

func decodeOrigin(encoded []byte) (o origin) {
	var rest string
	o.database, rest, _ = strings.Cut(string(encoded), "\x00")
	o.collection, o.shard, _ = strings.Cut(rest, "\x00")
	return o
}

// orderOf sorts the records of one document as the changes happened.
//
// Changes in a transaction share a cluster time. Their resume tokens sort in
// order, by a count within the first 48 digits; the rest can be long. A record
// with no token comes from a copy, which is at least as new as its cluster time.
func orderOf(clusterTime bson.Timestamp, token string, id []byte) string {
	const tokenDigits, afterEveryToken = 48, "Z"
	if token == "" {
		token = afterEveryToken
	}
	unique := digestOf(id)
	return fmt.Sprintf("%08X%08X%s-%X", clusterTime.T, clusterTime.I, token[:min(len(token), tokenDigits)], unique[:6])
}

// everyField is the group of a change that may touch any field.
const everyField = "."

// groupOf is the start of a path. Paths that overlap have the same one, also
// where a dot in a name makes them read in two ways.
func groupOf(path []string) string {
	const maxBytes = 64
	name, _, _ := strings.Cut(path[0], ".")
	return strings.ToValidUTF8(name[:min(len(name), maxBytes)], "")
}

// groupsOf lists the groups that an update touches.
func groupsOf(edits []edit) []string {
	const maxGroups = 64
	groups := make([]string, len(edits))
	for i, e := range edits {
		groups[i] = groupOf(e.path)
	}
	slices.Sort(groups)
	if groups = slices.Compact(groups); len(groups) > maxGroups {
		return []string{everyField}
	}
	return groups
}
