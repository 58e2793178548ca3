package checkpoint

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

const formatVersion = 2

// Checkpoint is a state as it was stored.
type Checkpoint struct {
	State
	// Version is zero for a bare resume token.
	Version int
	Written time.Time
	// Schemas holds what the schema package encoded for each collection.
	// Version 1 has them all in PackedSchemas instead.
	Schemas       map[cdc.Namespace][]byte
	PackedSchemas []byte
	// MissingParts counts those that the cache has lost. Their collections are
	// not in the state.
	MissingParts int
	// FromBackup says that the main entry was torn.
	FromBackup bool

	parts partList
}

// token is a resume token's second member, in Extended JSON. Head has its first.
type token struct {
	TypeBits struct {
		Binary struct {
			Bytes   []byte `json:"base64"`
			Subtype string `json:"subType"`
		} `json:"$binary"`
	} `json:"_typeBits,omitzero"`
}

// main is the entry under the checkpoint's own key.
type main struct {
	Head
	token
	Version int       `json:"version"`
	Written time.Time `json:"written"`
	// Collections is here while it is small, and otherwise in Parts.
	Collections records  `json:"collections,omitempty"`
	Parts       partList `json:"parts,omitzero"`
}

type records map[cdc.Namespace]record

type record struct {
	Collection
	Schema []byte `json:"schema,omitempty"`
}

// errTorn marks what an interrupted write leaves: nothing, or a beginning. If it goes
// on after another instance has written the file, it leaves the end of that one's.
var errTorn = errors.New("it has the end of another write, or is empty or cut short")

func (m main) encode() ([]byte, error) {
	m.Version = formatVersion
	if data, typeBits := m.Position.Parts(); len(typeBits) > 0 {
		m.Position = cdc.Position(data)
		m.TypeBits.Binary.Bytes, m.TypeBits.Binary.Subtype = typeBits, "00"
	}
	return json.Marshal(m)
}

// Decode reads the entry under a checkpoint's key, in any format version or as
// a bare resume token in Extended JSON. Store.Load also reads its parts.
func Decode(stored []byte) (*Checkpoint, error) {
	// An editor may put a byte order mark before a pasted token, and a file
	// system may leave zeros after a crash.
	stored = bytes.TrimRight(bytes.TrimPrefix(stored, []byte("\uFEFF")), "\x00")

	var version struct {
		Number int `json:"version"`
	}
	decoder := json.NewDecoder(bytes.NewReader(stored))
	switch err := decoder.Decode(&version); {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errTorn
	case err != nil:
		return nil, fmt.Errorf("it is not a JSON object of the expected shape: %w", err)
	case version.Number < 0 || version.Number > formatVersion:
		return nil, fmt.Errorf("it has format version %d and this release reads up to %d, so it needs a newer release", version.Number, formatVersion)
	case version.Number > 0 && bytes.HasSuffix(stored[decoder.InputOffset():], []byte("}")):
		return nil, errTorn
	}

	var bare struct {
		Data string `json:"_data"`
		token
	}
	if err := json.Unmarshal(stored, &bare); err != nil {
		return nil, fmt.Errorf("it is not a checkpoint: %w", err)
	}
	position, err := cdc.ParsePosition(bare.Data, bare.TypeBits.Binary.Bytes)
	if err != nil {
		return nil, err
	}
	c := &Checkpoint{State: *NewState(), Version: version.Number, Schemas: map[cdc.Namespace][]byte{}}
	switch c.Version {
	case 1:
		err = c.readVersion1(stored)
	case formatVersion:
		err = c.readMain(stored)
	}
	if err == nil && c.Version > 0 && c.Database == "" && len(c.DatabasePatterns) == 0 {
		err = errors.New("it names no database")
	}
	if err != nil {
		return nil, err
	}
	c.Position = position
	return c, nil
}

func (c *Checkpoint) readMain(stored []byte) error {
	var m main
	if err := decodeStrictly(stored, &m); err != nil {
		return err
	}
	c.Head, c.Written, c.parts = m.Head, m.Written, m.Parts
	if !validJobs(c.Jobs, CheckKeys, SweepKeys) {
		return errors.New("one of its jobs is malformed")
	}
	k := c.Keys
	if !slices.Contains([]KeysStatus{NoKeys, Complete, Building, Full}, k.Status) || k.Oldest < 0 || k.Oldest > k.First.Piece || k.First.Piece > k.End.Piece {
		return errors.New("its account of the remembered keys is malformed")
	}
	return c.add(m.Collections)
}

// decodeStrictly refuses a member that it does not know. The format grows by
// optional members, and a release that dropped one would lose what it stood for.
func decodeStrictly[T main | records](stored []byte, into *T) error {
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return fmt.Errorf("it is damaged, or needs a newer release: %w", err)
	}
	return nil
}

func (c *Checkpoint) add(all records) error {
	for ns, r := range all {
		for i := range r.Jobs {
			r.Jobs[i].Namespace = ns
		}
		if !slices.Contains([]Status{Awaited, Unconfirmed, Confirmed, Vanished}, r.Status) || !validJobs(r.Jobs, Copy) {
			return fmt.Errorf("its entry for collection %q is malformed", ns.Collection)
		}
		c.Collections[ns] = r.Collection
		if r.Schema != nil {
			c.Schemas[ns] = r.Schema
		}
	}
	return nil
}

func validJobs(jobs []Job, kinds ...JobKind) bool {
	seen := map[JobID]bool{}
	for _, j := range jobs {
		valid := slices.Contains(kinds, j.Kind) &&
			slices.Contains([]cdc.Reason{cdc.Initial, cdc.Gap, cdc.Backfill}, j.Reason) &&
			(j.Reason == cdc.Backfill) == (j.Backfill != "" || j.Request != 0) && (j.Query == nil || cdc.Document(j.Query).Validate() == nil) &&
			!slices.ContainsFunc(j.Ranges, func(r cdc.Range) bool { return !r.From.Valid() || !r.To.Valid() })
		if !valid || seen[j.JobID] {
			return false
		}
		seen[j.JobID] = true
	}
	return true
}
