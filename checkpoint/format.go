package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const formatVersion = 1

// Checkpoint is a state as the cache keeps it.
type Checkpoint struct {
	State
	// Version is zero for a bare resume token.
	Version int       `json:"version"`
	Written time.Time `json:"written"`
	// Schemas is what the schema package encoded.
	Schemas []byte `json:"schemas,omitempty"`
}

// withTypeBits stores a token's second member beside its first, in Extended JSON.
type withTypeBits struct {
	Checkpoint
	TypeBits struct {
		Binary struct {
			Bytes   []byte `json:"base64"`
			Subtype string `json:"subType"`
		} `json:"$binary"`
	} `json:"_typeBits,omitzero"`
}

// errTorn marks what an interrupted write leaves: nothing, or a beginning.
var errTorn = errors.New("it is empty or cut short")

// Encode returns the stored form of c, in the current format version.
func (c Checkpoint) Encode() ([]byte, error) {
	c.Version = formatVersion
	stored := withTypeBits{Checkpoint: c}
	if data, typeBits := c.Position.Parts(); len(typeBits) > 0 {
		stored.Position, stored.TypeBits.Binary.Bytes, stored.TypeBits.Binary.Subtype = Position(data), typeBits, "00"
	}
	return json.Marshal(stored)
}

// Decode reads a stored checkpoint, or a bare resume token in Extended JSON.
func Decode(stored []byte) (*Checkpoint, error) {
	// An editor may put a byte order mark before a pasted token, and a file
	// system may leave zeros after a crash.
	stored = bytes.TrimRight(bytes.TrimPrefix(stored, []byte("\uFEFF")), "\x00")

	var head struct {
		Version int `json:"version"`
	}
	switch err := json.NewDecoder(bytes.NewReader(stored)).Decode(&head); {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errTorn
	case err != nil:
		return nil, fmt.Errorf("it is not a JSON object of the expected shape: %w", err)
	case head.Version < 0 || head.Version > formatVersion:
		return nil, fmt.Errorf("it has format version %d and this release reads up to %d, so it needs a newer release", head.Version, formatVersion)
	}

	var whole withTypeBits
	err := json.Unmarshal(stored, &whole)
	c := whole.Checkpoint
	if err != nil {
		return nil, fmt.Errorf("it is not a checkpoint: %w", err)
	}
	if c.Position, err = parsePosition(string(c.Position)); err != nil {
		return nil, err
	}
	c.Position = Position(AppendTypeBits([]byte(c.Position), whole.TypeBits.Binary.Bytes))
	if c.Version == 0 {
		return &Checkpoint{State: State{Position: c.Position}}, nil
	}
	if c.Database == "" {
		return nil, errors.New("it names no database")
	}
	seen := map[CopyID]bool{}
	for _, cp := range c.Copies {
		if seen[cp.CopyID] || !cp.valid() {
			return nil, fmt.Errorf("its copy of collection %q is malformed", cp.Collection)
		}
		seen[cp.CopyID] = true
	}
	return &c, nil
}

func (c *Copy) valid() bool {
	return c.Collection != "" &&
		slices.Contains([]Reason{Initial, Gap, Backfill}, c.Reason) &&
		(c.Reason == Backfill) == (c.Backfill != "") &&
		!slices.ContainsFunc(c.Ranges, func(r Range) bool { return !r.From.valid() || !r.To.valid() })
}

func (b Bound) valid() bool {
	if b == nil {
		return true
	}
	fields, err := bson.Raw(b).Elements()
	return err == nil && len(fields) == 1 && fields[0].Key() == "_id"
}
