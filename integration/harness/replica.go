package harness

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"
)

// Replica is what a consumer holds who applies the sink's messages in order,
// by document_key. It follows every document_mode but change_event, in
// canonical or relaxed JSON. A drop or a rename leaves it as it is.
type Replica struct {
	p *Pipeline

	mu          sync.Mutex
	applied     int                            // how many of the sink's messages
	collections map[string]map[string]bson.Raw // by name, then document_key
	err         error                          // from a message that could not be applied
}

// WaitConverged waits until the replica equals each collection, and the stored
// position is past every write, so that nothing stale can still follow.
func (p *Pipeline) WaitConverged(collections ...string) {
	p.t.Helper()
	require.NotEmpty(p.t, collections, "name the collections to compare")
	p.WaitCaughtUp()
	p.Replica.WaitEqual(collections...)
}

// WaitEqual waits until the replica equals each collection. Unlike
// Pipeline.WaitConverged, it needs no checkpoint.
func (r *Replica) WaitEqual(collections ...string) {
	r.p.t.Helper()
	Eventually(r.p.t, func() error { return r.Diff(collections...) })
}

// Keys returns the document_key of each document held, sorted. It may be
// called from any goroutine.
func (r *Replica) Keys(collection string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp()
	return slices.Sorted(maps.Keys(r.collections[collection]))
}

// Forget removes the documents that match, or all of them if match is nil, as
// a consumer does who loses data or acts on a drop.
func (r *Replica) Forget(collection string, match func(bson.Raw) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp()
	maps.DeleteFunc(r.collections[collection], func(_ string, doc bson.Raw) bool { return match == nil || match(doc) })
}

// Diff returns nil if the replica equals each collection now, and otherwise an
// error that shows the first few differences.
func (r *Replica) Diff(collections ...string) error {
	r.p.t.Helper()
	var errs []error
	for _, name := range collections {
		var source []bson.Raw
		cursor, err := r.p.db.Collection(name).Find(r.p.t.Context(), bson.D{})
		require.NoError(r.p.t, err)
		require.NoError(r.p.t, cursor.All(r.p.t.Context(), &source))
		errs = append(errs, r.diff(name, source))
	}
	return errors.Join(errs...)
}

// diff compares by content, and so needs no knowledge of the shard key.
func (r *Replica) diff(collection string, source []bson.Raw) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.catchUp()
	require.NoError(r.p.t, r.err)

	unmatched := make(map[string]bson.Raw, len(source))
	for _, doc := range source {
		unmatched[r.content(doc)] = doc
	}
	var extra, missing []string
	for key, doc := range r.collections[collection] {
		if form := r.content(doc); unmatched[form] != nil {
			delete(unmatched, form)
		} else {
			extra = append(extra, key)
		}
	}
	if len(extra) == 0 && len(unmatched) == 0 {
		return nil
	}
	for _, doc := range unmatched {
		missing = append(missing, fmt.Sprintf("%.300s", doc))
	}
	slices.Sort(extra)
	slices.Sort(missing)

	const shown = 5
	var report strings.Builder
	fmt.Fprintf(&report, "%s has %d documents: the replica lacks %d of them as they are, and holds %d that are stale or gone",
		collection, len(source), len(missing), len(extra))
	for _, doc := range missing[:min(shown, len(missing))] {
		fmt.Fprintf(&report, "\n  source:  %s", doc)
	}
	for _, key := range extra[:min(shown, len(extra))] {
		history := r.p.Sink.Messages().Where("document_key", key).Where("collection", collection).Meta("operation")
		fmt.Fprintf(&report, "\n  replica: %.300s after %v", r.collections[collection][key], history[max(0, len(history)-shown):])
	}
	return errors.New(report.String())
}

// content returns doc without what the pipeline's modes do not keep: the order of fields
// under partial_update, and the width of numbers in relaxed JSON.
func (r *Replica) content(doc bson.Raw) string {
	var err error
	if r.partial() {
		doc, err = sortFields(doc)
	}
	if err == nil && r.p.field("json_marshal_mode") == "relaxed" {
		doc, err = bson.MarshalExtJSON(doc, false, false)
	}
	require.NoError(r.p.t, err)
	return string(doc)
}

func (r *Replica) partial() bool { return r.p.field("document_mode") == "partial_update" }

func (r *Replica) catchUp() {
	messages := r.p.Sink.Messages()
	for _, m := range messages[r.applied:] {
		if err := r.apply(m); err != nil && r.err == nil {
			r.err = fmt.Errorf("applying %v: %w", m, err)
		}
	}
	r.applied = len(messages)
}

func (r *Replica) apply(m Message) error {
	operation := m.Operation()
	if !slices.Contains([]string{"read", "insert", "update", "replace", "delete"}, operation) || m.Meta["document_missing"] == "true" {
		return nil
	}
	if m.Key() == "" {
		return errors.New("it has no document_key")
	}
	docs := r.collections[m.Collection()]
	if docs == nil {
		docs = map[string]bson.Raw{}
		r.collections[m.Collection()] = docs
	}
	if operation == "delete" {
		delete(docs, m.Key())
		return nil
	}
	var doc bson.Raw
	err := bson.UnmarshalExtJSON([]byte(m.Body), false, &doc)
	if err == nil && operation == "update" && r.partial() {
		if docs[m.Key()] == nil {
			return nil // deleted before the copy could read it
		}
		doc, err = applyOperations(docs[m.Key()], doc)
	}
	docs[m.Key()] = doc
	return err
}
