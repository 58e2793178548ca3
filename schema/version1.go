package schema

import (
	"bytes"
	"compress/zlib"
	"fmt"
	"io"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// RestorePacked adds the schemas of a version 1 checkpoint, which holds them all
// as the byte 1 and then zlib((name, shape)...). They count as changed.
func (s *Set) RestorePacked(database string, packed []byte) error {
	if len(packed) == 0 {
		return nil
	}
	inflated, err := inflate(packed[1:])
	if err != nil || packed[0] != 1 {
		return errDamaged
	}
	for r := (reader{rest: inflated}); len(r.rest) > 0; {
		t := s.Collection(cdc.Namespace{Database: database, Collection: r.name()})
		if err := t.restore(&r); err != nil {
			return err
		}
		t.changed()
	}
	return nil
}

func inflate(compressed []byte) ([]byte, error) {
	const most = 16 << 20
	r, err := zlib.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	inflated, err := io.ReadAll(io.LimitReader(r, most+1))
	if len(inflated) > most {
		return nil, fmt.Errorf("they inflate to more than %d bytes", most)
	}
	return inflated, err
}
