package extjson

import (
	"encoding/base64"
	"encoding/hex"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const objectIDSize = 12

func appendObjectID(dst, id []byte, mode Mode) []byte {
	if mode == Plain {
		return append(hex.AppendEncode(append(dst, '"'), id), '"')
	}
	return append(hex.AppendEncode(append(dst, `{"$oid":"`...), id), `"}`...)
}

// IsUUID reports whether Plain writes a binary value as UUID text, not base64.
// Subtype 3 is not one: its byte order depends on the driver that wrote it.
func IsUUID(subtype byte, size int) bool {
	return subtype == bson.TypeBinaryUUID && size == 16
}

func appendBinary(dst []byte, subtype byte, data []byte, mode Mode) []byte {
	// The old subtype repeats its length. A server stores it even when that is
	// wrong, so such a value is written whole rather than refused.
	if subtype == bson.TypeBinaryBinaryOld && len(data) >= 4 && readLength(data) == len(data)-4 {
		data = data[4:]
	}
	if mode != Plain {
		dst = base64.StdEncoding.AppendEncode(append(dst, `{"$binary":{"base64":"`...), data)
		dst = append(append(dst, `","subType":"`...), hexDigits[subtype>>4], hexDigits[subtype&0xf])
		return append(dst, `"}}`...)
	}
	dst = append(dst, '"')
	if !IsUUID(subtype, len(data)) {
		return append(base64.StdEncoding.AppendEncode(dst, data), '"')
	}
	for _, group := range [...]int{4, 2, 2, 2} {
		dst, data = append(hex.AppendEncode(dst, data[:group]), '-'), data[group:]
	}
	return append(hex.AppendEncode(dst, data), '"')
}
