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
// resume token. A later position compares greater.
type Position string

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
