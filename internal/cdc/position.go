package cdc

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Time is a cluster time.
type Time = bson.Timestamp

// Later returns the later of two cluster times.
func Later(a, b Time) Time {
	if a.After(b) {
		return a
	}
	return b
}

// Earlier returns the earlier of two cluster times.
func Earlier(a, b Time) Time {
	if a.Before(b) {
		return a
	}
	return b
}

// Position is a place in the change stream: the upper-case hex `_data` of a
// resume token and then, if the token has `_typeBits`, a dot and those in hex.
// A later position compares greater.
type Position string

// NoPosition precedes every position.
const NoPosition Position = ""

// A token opens with the type byte 0x82 and the cluster time, big-endian.
const (
	tokenType    = 0x82
	timeHexWidth = 2 * (1 + 8)
)

// ParsePosition returns the position of a token that a user may have written.
func ParsePosition(data string, typeBits []byte) (Position, error) {
	raw, err := hex.DecodeString(data)
	if err != nil || len(data) <= timeHexWidth || raw[0] != tokenType {
		return NoPosition, fmt.Errorf("_data is not a resume token: it must be hex digits that begin with %X", tokenType)
	}
	return Position(AppendTypeBits([]byte(strings.ToUpper(data)), typeBits)), nil
}

// PositionOf returns the position of a token that the server gave.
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

// Timestamp returns the position's cluster time, or zero for NoPosition.
func (p Position) Timestamp() Time {
	var raw [8]byte
	if len(p) < timeHexWidth {
		return Time{}
	}
	if _, err := hex.Decode(raw[:], []byte(p[2:timeHexWidth])); err != nil {
		return Time{}
	}
	return Time{T: binary.BigEndian.Uint32(raw[:4]), I: binary.BigEndian.Uint32(raw[4:])}
}

// Time returns the position's cluster time, to the second.
func (p Position) Time() time.Time { return WallTime(p.Timestamp()) }

// WallTime returns the second of a cluster time, in UTC.
func WallTime(t Time) time.Time { return time.Unix(int64(t.T), 0).UTC() }

// LostError says that the stream cannot go on from a position.
type LostError struct {
	Position Position
	// OtherHistory, if set, says why the deployment's history is not the one that
	// the position is from. Otherwise the position has left the oplog.
	OtherHistory string
}

func (e *LostError) Error() string {
	if e.OtherHistory != "" {
		return fmt.Sprintf("the position of %s is from another history than the deployment's (%s)", e.Position.Time().Format(time.RFC3339), e.OtherHistory)
	}
	return fmt.Sprintf("the position of %s has left the oplog", e.Position.Time().Format(time.RFC3339))
}
