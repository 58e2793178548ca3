package checkpoint

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Position is a place in the change stream: the upper-case hex `_data` of a
// resume token and then, if the token has `_typeBits`, a dot and those in hex.
// A later position compares greater.
type Position string

// PositionOf returns the position of a resume token, or "" if it is none.
func PositionOf(token bson.Raw) Position {
	data, _ := token.Lookup("_data").StringValueOK()
	_, typeBits, _ := token.Lookup("_typeBits").BinaryOK()
	return Position(AppendTypeBits([]byte(data), typeBits))
}

// AppendTypeBits completes the position whose `_data` ends dst.
func AppendTypeBits(dst, typeBits []byte) []byte {
	if len(typeBits) == 0 {
		return dst
	}
	return hex.AppendEncode(append(dst, '.'), typeBits)
}

// Parts returns the `_data` and `_typeBits` of the position's token.
func (p Position) Parts() (data string, typeBits []byte) {
	data, bits, _ := strings.Cut(string(p), ".")
	typeBits, _ = hex.DecodeString(bits)
	return data, typeBits
}

// Token returns the resume token. Without its type bits the server cannot read
// one that holds a key such as 1.5.
func (p Position) Token() bson.D {
	data, typeBits := p.Parts()
	token := bson.D{{Key: "_data", Value: data}}
	if len(typeBits) > 0 {
		token = append(token, bson.E{Key: "_typeBits", Value: bson.Binary{Data: typeBits}})
	}
	return token
}

// A token opens with the type byte 0x82 and the cluster time, big-endian.
const (
	tokenType    = 0x82
	timeHexWidth = 2 * (1 + 8)
)

func parsePosition(data string) (Position, error) {
	raw, err := hex.DecodeString(data)
	if err != nil || len(data) <= timeHexWidth || raw[0] != tokenType {
		return "", fmt.Errorf("_data is not a resume token: it must be hex digits that begin with %X", tokenType)
	}
	return Position(strings.ToUpper(data)), nil
}

// Timestamp returns the position's cluster time, or zero if there is no position.
func (p Position) Timestamp() bson.Timestamp {
	var raw [8]byte
	if len(p) < timeHexWidth {
		return bson.Timestamp{}
	}
	if _, err := hex.Decode(raw[:], []byte(p[2:timeHexWidth])); err != nil {
		return bson.Timestamp{}
	}
	return bson.Timestamp{T: binary.BigEndian.Uint32(raw[:4]), I: binary.BigEndian.Uint32(raw[4:])}
}

// Time returns the position's cluster time, to the second.
func (p Position) Time() time.Time { return time.Unix(int64(p.Timestamp().T), 0).UTC() }
