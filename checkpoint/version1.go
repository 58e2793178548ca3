package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// version1 is the first stored format: one entry, for one database.
type version1 struct {
	Written  time.Time `json:"written"`
	Database string    `json:"database"`
	// Collections maps a name to its UUID, or to "" if that was not confirmed.
	Collections map[string]cdc.UUID `json:"collections"`
	Patterns    []string            `json:"patterns"`
	Copies      []struct {
		Collection string `json:"collection"`
		Job
	} `json:"copies"`
	Backfills []string `json:"backfills"`
	CheckKeys bool     `json:"check_keys"`
	Repairs   int      `json:"repairs"`
	LastEvent Event    `json:"last_event"`
	Schemas   []byte   `json:"schemas"`
}

func (c *Checkpoint) readVersion1(stored []byte) error {
	var old version1
	if err := json.Unmarshal(stored, &old); err != nil {
		return fmt.Errorf("it is not a checkpoint: %w", err)
	}
	c.Head = Head{Scope: Scope{Database: old.Database, Patterns: old.Patterns}, Backfills: old.Backfills, Repairs: old.Repairs, LastEvent: old.LastEvent}
	c.Written, c.PackedSchemas = old.Written, old.Schemas
	if old.CheckKeys {
		c.Jobs = []Job{{JobID: JobID{Kind: CheckKeys}, Reason: cdc.Gap}}
	}

	all := records{}
	for name, uuid := range old.Collections {
		entry := Collection{Status: Confirmed, UUID: uuid}
		if uuid == cdc.NoUUID {
			entry.Status = Awaited
		}
		all[cdc.Namespace{Database: old.Database, Collection: name}] = record{Collection: entry}
	}
	for _, copying := range old.Copies {
		ns := cdc.Namespace{Database: old.Database, Collection: copying.Collection}
		r := all[ns]
		if r.Status != Confirmed {
			r.Status = Unconfirmed
		}
		copying.Kind = Copy
		r.Jobs = append(r.Jobs, copying.Job)
		all[ns] = r
	}
	if _, unnamed := all[cdc.Namespace{Database: old.Database}]; unnamed {
		return errors.New("one of its collections has no name")
	}
	return c.add(all)
}
