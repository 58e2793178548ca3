package verify

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

type result string

const (
	equal   result = "equal"
	differs result = "different"
	unknown result = "unknown"
)

var exitCodes = map[result]int{equal: 0, differs: 1, unknown: 2}

type report struct {
	Result result         `json:"result"`
	Tables []*tableReport `json:"tables"`
	Notes  []string       `json:"notes,omitempty"`
	Error  string         `json:"error,omitempty"`
}

type tableReport struct {
	Table     string `json:"table"`
	Documents int64  `json:"documents"`
	KeysOnly  bool   `json:"keys_only"`
	Missing   keys   `json:"missing"`
	Extra     keys   `json:"extra"`
	Different keys   `json:"different"`
	// Undecided keys differed for as long as verify waited for the pipeline.
	Undecided keys `json:"undecided"`
	// InFlight counts the keys that differed only by a change that a running pipeline has yet to deliver.
	InFlight int64 `json:"in_flight"`
	Repaired int64 `json:"repaired"`
}

// keys counts all, and lists the first.
type keys struct {
	Count int64    `json:"count"`
	Keys  []string `json:"keys,omitempty"`
}

func (k *keys) add(key string, limit int) {
	k.Count++
	if len(k.Keys) < limit {
		k.Keys = append(k.Keys, key)
	}
}

func (t *tableReport) result() result {
	switch {
	case t.Missing.Count+t.Extra.Count+t.Different.Count > 0:
		return differs
	case t.Undecided.Count > 0:
		return unknown
	}
	return equal
}

// conclude lets a proven difference outweigh a doubt, but not an error, after which the lists are incomplete.
func (r *report) conclude(err error) {
	r.Result = equal
	undecided := false
	for _, t := range r.Tables {
		if own := t.result(); own != equal && r.Result != differs {
			r.Result = own
		}
		undecided = undecided || t.Undecided.Count > 0
	}
	if undecided {
		r.Notes = append(r.Notes, "The pipeline is behind or still copying, so some keys are undecided: verify again later, or raise --wait.")
	}
	if err != nil {
		r.Result, r.Error = unknown, err.Error()
	}
}

func (r *report) write(w io.Writer, asJSON bool) error {
	if asJSON {
		out := json.NewEncoder(w)
		out.SetIndent("", "  ")
		out.SetEscapeHTML(false)
		return out.Encode(r)
	}
	var text strings.Builder
	for _, t := range r.Tables {
		fmt.Fprintf(&text, "%s: %d documents, %d missing, %d extra, %d different", t.Table, t.Documents, t.Missing.Count, t.Extra.Count, t.Different.Count)
		if t.InFlight > 0 {
			fmt.Fprintf(&text, ", %d on their way", t.InFlight)
		}
		if t.Repaired > 0 {
			fmt.Fprintf(&text, ", after %d were repaired", t.Repaired)
		}
		text.WriteString("\n")
		t.Missing.print(&text, "missing")
		t.Extra.print(&text, "extra")
		t.Different.print(&text, "different")
		t.Undecided.print(&text, "undecided")
	}
	for _, note := range r.Notes {
		fmt.Fprintln(&text, note)
	}
	verdicts := map[result]string{equal: "The replica equals its source.", differs: "The replica differs from its source.", unknown: "Cannot tell."}
	fmt.Fprintln(&text, strings.TrimSpace(verdicts[r.Result]+" "+r.Error))
	_, err := io.WriteString(w, text.String())
	return err
}

func (k *keys) print(text *strings.Builder, label string) {
	for _, key := range k.Keys {
		fmt.Fprintf(text, "  %-9s  %s\n", label, key)
	}
	if more := k.Count - int64(len(k.Keys)); more > 0 {
		fmt.Fprintf(text, "  %-9s  and %d more: raise --limit to list them\n", label, more)
	}
}
