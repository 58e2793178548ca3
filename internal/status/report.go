package status

import (
	"time"

	"github.com/mongocdc/mongocdc/checkpoint"
	"github.com/mongocdc/mongocdc/internal/cdc"
)

// report is what status found. Its JSON names are an interface for scripts. A
// member that could not be learnt is absent.
type report struct {
	OK     bool           `json:"ok"`
	Inputs []*inputReport `json:"inputs,omitempty"`
	findings
	// checked says that every check has run, and not only those of the cache.
	checked bool
}

type findings struct {
	// Problems keep the input from running as configured, or lose changes.
	Problems []string `json:"problems,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// problem records err and reports whether there was one.
func (f *findings) problem(err error) bool {
	if err != nil {
		f.Problems = append(f.Problems, err.Error())
	}
	return err != nil
}

type inputReport struct {
	Path             string             `json:"path"`
	Label            string             `json:"label,omitempty"`
	Hosts            string             `json:"hosts,omitempty"`
	Database         string             `json:"database,omitempty"`
	DatabasePatterns []string           `json:"database_patterns,omitempty"`
	Server           *serverReport      `json:"server,omitempty"`
	Collections      []collectionReport `json:"collections,omitempty"`
	// StreamReadable says that a change stream was opened, which takes the same
	// privileges as everything else that the input reads.
	StreamReadable bool              `json:"stream_readable"`
	StopWhen       string            `json:"stop_when,omitempty"`
	TakesRequests  bool              `json:"takes_requests,omitempty"`
	Checkpoint     *checkpointReport `json:"checkpoint,omitempty"`
	Oplog          *oplogReport      `json:"oplog,omitempty"`
	findings
}

type serverReport struct {
	Version  string `json:"version"`
	Topology string `json:"topology"`
}

type collectionReport struct {
	// Database is set, here and in a copy, where there may be several.
	Database string   `json:"database,omitempty"`
	Name     string   `json:"name"`
	Images   bool     `json:"images"`
	ShardKey []string `json:"shard_key,omitempty"`
	// The filter itself is left out, since its values may be private.
	Filtered       bool     `json:"filtered,omitempty"`
	Included       []string `json:"include_fields,omitempty"`
	Excluded       []string `json:"exclude_fields,omitempty"`
	IgnoredUpdates []string `json:"ignore_updates,omitempty"`
	Maps           []string `json:"map_fields,omitempty"`
}

type checkpointReport struct {
	Cache  string `json:"cache"`
	Key    string `json:"key"`
	Stored bool   `json:"stored"`
	// Lease is absent if none is held.
	Lease *leaseReport `json:"lease,omitempty"`
	// ReplayFrom is set while a former holder of the lease asks for a replay.
	ReplayFrom time.Time `json:"replay_from,omitzero"`

	Position   cdc.Position     `json:"position,omitempty"`
	Time       time.Time        `json:"position_time,omitzero"`
	AgeSeconds *int64           `json:"age_seconds,omitempty"`
	Written    time.Time        `json:"written,omitzero"`
	Resumable  *bool            `json:"resumable,omitempty"`
	LastEvent  checkpoint.Event `json:"last_event,omitzero"`
	// Copies are unfinished.
	Copies            []copyReport `json:"copies,omitempty"`
	FinishedBackfills []string     `json:"finished_backfills,omitempty"`
	Requests          int64        `json:"requests_taken,omitempty"`
	KeysToCheck       bool         `json:"known_keys_pending,omitempty"`
	// Keys is absent if none are remembered.
	Keys *keysReport `json:"remembered_keys,omitempty"`
	// Sweep is absent if none is due.
	Sweep *sweepReport `json:"sweep,omitempty"`
}

type keysReport struct {
	Status checkpoint.KeysStatus `json:"status"`
	// Count includes keys that are deleted, or there twice.
	Count int64 `json:"count"`
	Bytes int64 `json:"bytes"`
}

type sweepReport struct {
	Collections []string `json:"collections"`
	Started     bool     `json:"started"`
	Done        int64    `json:"done"`
	Estimated   int64    `json:"estimated"`
}

type leaseReport struct {
	Holder        string  `json:"holder"`
	LengthSeconds float64 `json:"length_seconds"`
	// Renewed is by the holder's clock.
	Renewed time.Time `json:"renewed"`
}

type copyReport struct {
	Database   string     `json:"database,omitempty"`
	Collection string     `json:"collection"`
	Backfill   string     `json:"backfill,omitempty"`
	Reason     cdc.Reason `json:"reason"`
	Started    bool       `json:"started"`
	Done       int64      `json:"done"`
	Estimated  int64      `json:"estimated"`
	// Request numbers the request that asked for it.
	Request int64 `json:"request,omitempty"`
}

type oplogReport struct {
	Start         time.Time `json:"start"`
	WindowSeconds int64     `json:"window_seconds"`
	// HeadroomSeconds is how much of the oplog lies before the position.
	HeadroomSeconds *int64 `json:"headroom_seconds,omitempty"`
}

// databaseOf returns "" if the input has only one.
func (r *inputReport) databaseOf(ns cdc.Namespace) string {
	if len(r.DatabasePatterns) == 0 {
		return ""
	}
	return ns.Database
}

func qualified(database, collection string) string {
	if database == "" {
		return collection
	}
	return database + "." + collection
}

func seconds(from, to time.Time) int64 { return max(0, int64(to.Sub(from).Seconds())) }
