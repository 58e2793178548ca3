package status

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// page is the report as text.
type page struct{ strings.Builder }

func (p *page) row(name, format string, args ...any) {
	const margin = "               "
	fmt.Fprintf(p, "  %-12s %s\n", name, strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "\n"+margin))
}

func (r *report) write(w io.Writer, asJSON bool) error {
	r.OK = len(r.Problems) == 0 && !slices.ContainsFunc(r.Inputs, func(in *inputReport) bool { return len(in.Problems) > 0 })
	if !asJSON {
		return r.print(w)
	}
	out := json.NewEncoder(w)
	out.SetIndent("", "  ")
	out.SetEscapeHTML(false)
	return out.Encode(r)
}

func (r *report) print(w io.Writer) error {
	var p page
	warnings := len(r.Warnings)
	for _, in := range r.Inputs {
		p.input(in)
		warnings += len(in.Warnings)
	}
	if len(r.Problems)+len(r.Warnings) > 0 {
		p.WriteString("config\n")
		p.findings(r.findings)
	}
	if r.checked && r.OK && warnings > 0 {
		p.WriteString("The pipeline can run, but read the warnings above.\n")
	} else if r.checked && r.OK {
		p.WriteString("No problems found.\n")
	}
	_, err := io.WriteString(w, p.String())
	return err
}

func (p *page) input(in *inputReport) {
	fmt.Fprintln(p, strings.TrimSpace(in.Path+" "+in.Label))
	if in.Server != nil {
		p.row("server", "%s: MongoDB %s, %s", in.Hosts, in.Server.Version, in.Server.Topology)
	}
	if len(in.DatabasePatterns) > 0 {
		p.row("databases", "all that match %#q", in.DatabasePatterns)
	}
	if in.StreamReadable && len(in.DatabasePatterns) > 0 {
		p.row("privileges", "may read the deployment's change stream")
	} else if in.StreamReadable {
		p.row("privileges", "may read database %q and its change stream", in.Database)
	}
	for _, c := range in.Collections {
		p.collection(c)
	}
	if in.StopWhen != "" {
		p.row("stop_when", "%s: a run ends by itself", in.StopWhen)
	}
	if in.TakesRequests {
		p.row("requests", "taken by the holder of the lease")
	}
	if in.Checkpoint != nil {
		p.checkpoint(in.Checkpoint)
	}
	switch o := in.Oplog; {
	case o != nil && o.HeadroomSeconds != nil:
		p.row("oplog", "holds %v, with %v of headroom before the position", duration(o.WindowSeconds), duration(*o.HeadroomSeconds))
	case o != nil:
		p.row("oplog", "holds %v", duration(o.WindowSeconds))
	case in.Server != nil:
		p.row("oplog", "unknown: it takes a replica set, and find on local.oplog.rs")
	}
	p.findings(in.findings)
}

func (p *page) collection(c collectionReport) {
	notes := "images off"
	if c.Images {
		notes = "images on"
	}
	if c.ShardKey != nil {
		notes += ", sharded by " + strings.Join(c.ShardKey, ", ")
	}
	if c.Filtered {
		notes += ", filtered"
	}
	list := func(field string, paths []string) {
		if len(paths) > 0 {
			notes += "\n" + field + ": " + strings.Join(paths, ", ")
		}
	}
	list("include_fields", c.Included)
	list("exclude_fields", c.Excluded)
	list("ignore_updates", c.IgnoredUpdates)
	list("map_fields", c.Maps)
	p.row("collection", "%q: %s", qualified(c.Database, c.Name), notes)
}

func (p *page) checkpoint(c *checkpointReport) {
	held := "none, so the next start is a fresh one"
	if c.Stored {
		held = "a bare resume token"
	}
	if !c.Written.IsZero() {
		held = "written " + c.Written.Format(time.RFC3339)
	}
	p.row("checkpoint", "key %q of cache %q: %s", c.Key, c.Cache, held)
	if l := c.Lease; l != nil {
		p.row("lease", "held by %s for %vs at a time, last renewed at %s by its clock", l.Holder, l.LengthSeconds, l.Renewed.Format(time.RFC3339))
	} else {
		p.row("lease", "no instance holds it")
	}
	if !c.ReplayFrom.IsZero() {
		p.row("replay", "due from %s: messages of a former holder may have arrived late", c.ReplayFrom.Format(time.RFC3339))
	}
	if !c.Stored {
		return
	}
	verdict := "not checked"
	if c.Resumable != nil {
		verdict = map[bool]string{true: "resumable", false: "lost"}[*c.Resumable]
	}
	p.row("position", "%s, %v old, %s\n%s", c.Time.Format(time.RFC3339), duration(*c.AgeSeconds), verdict, c.Position)
	if c.LastEvent.ID != "" {
		p.row("last event", "%s (%s)", c.LastEvent.ID, c.LastEvent.Operation)
	}
	for _, cp := range c.Copies {
		progress := "not started"
		if cp.Started {
			progress = fmt.Sprintf("%d of about %d documents", cp.Done, cp.Estimated)
		}
		why := strings.TrimSpace(string(cp.Reason) + " " + cp.Backfill)
		if cp.Request != 0 {
			why = fmt.Sprint("request ", cp.Request)
		}
		p.row("copy", "%q (%s): %s", qualified(cp.Database, cp.Collection), why, progress)
	}
	if c.Requests > 0 {
		p.row("requests", "%d taken so far", c.Requests)
	}
	for _, id := range c.FinishedBackfills {
		p.row("backfill", "%q is finished", id)
	}
	if k := c.Keys; k != nil {
		p.row("keys", "%d remembered in %d bytes: %s", k.Count, k.Bytes, k.Status)
	}
	if s := c.Sweep; s != nil && s.Started {
		p.row("sweep", "%q: %d of about %d keys", s.Collections, s.Done, s.Estimated)
	} else if s != nil {
		p.row("sweep", "%q: not started", s.Collections)
	}
	if c.KeysToCheck {
		p.row("known keys", "still to be checked after a gap")
	}
}

func (p *page) findings(f findings) {
	for _, warning := range f.Warnings {
		p.row("warning", "%s", warning)
	}
	for _, problem := range f.Problems {
		p.row("PROBLEM", "%s", problem)
	}
}

func duration(seconds int64) time.Duration { return time.Duration(seconds) * time.Second }
