package gaps_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// listFromFile has known_keys read a file, and returns what writes it.
func (p *pipeline) listFromFile(processors string) func(text string) {
	file := filepath.Join(p.t.TempDir(), "keys")
	p.Setf(`gap_repair: {known_keys: {label: keys, file: {paths: [%q]}, %s}}`, file, processors)
	p.Set(forgetful)
	return func(text string) {
		require.NoError(p.t, os.WriteFile(file+".new", []byte(text), 0o600))
		require.NoError(p.t, os.Rename(file+".new", file))
	}
}

func TestEveryDoubtAboutAListingIsAnErrorAndNoDelete(t *testing.T) {
	s := newScene(t)
	const (
		hex    = "65f1a0000000000000000001"
		oid    = `{"_id":{"$oid":"` + hex + `"}}`
		nested = `{"_id":{"user":"a","day":"b"}}`
	)
	s.Fill("orders", 3, order)
	s.Insert("users", oid)
	s.Insert("mixed", oid, `{"_id":"admin"}`)
	s.Insert("visits", nested)
	p := s.pipeline(`{collections: [orders, users, mixed, visits], stream_snapshot: true}`)
	list := p.listFromFile(splitLines)
	p.run()
	s.Delete("orders", `{"_id": 1}`)
	s.RollOplog()

	// Each listing but the empty one begins with a key that has really gone.
	sound := "orders " + key(1) + "\norders " + key(0) + "\n"
	for _, doubt := range []struct{ name, listing, cause string }{
		{"hex strings", sound + `users {"_id":"` + hex + `"}`, "types or field order may have been lost"},
		{"hex strings among real strings", sound + "mixed {\"_id\":\"admin\"}\n" + `mixed {"_id":"` + hex + `"}`, "types or field order may have been lost"},
		{"bare hex, and much more after it", sound + "users " + hex + "\n" + strings.Repeat(sound, 100), "message 3:"},
		{"text in another case", sound + "mixed " + oid + "\n" + `mixed {"_id":"ADMIN"}`, "spaces, case or accents may have been changed"},
		{"reordered fields", sound + `visits {"_id":{"day":"b","user":"a"}}`, "types or field order may have been lost"},
		{"numbers as strings", sound + `orders {"_id":"2"}`, "types or field order may have been lost"},
		{"another table's keys", sound + "users " + key(7), "no _id of a type that the collection holds"},
		{"whole documents", sound + `orders {"_id":2,"total":5}`, "may have only the fields"},
		{"a collection that is not captured", sound + "order " + key(2), "is not captured"},
		{"no collection metadata", sound + "- " + key(2), "no collection metadata"},
		{"a processor that fails", sound + "orders", "message 3: failed assignment"},
		{"nothing", "", "lists no key at all"},
	} {
		list(doubt.listing)
		logged := len(p.Logs())
		p.Start()
		p.waitMetric(1, "mongodb_cdc_errors_total", `kind="known_keys"`)
		p.Stop()
		require.Contains(t, p.Logs()[logged:], doubt.cause, doubt.name)
		require.Empty(t, keysOf(p.Sink.Messages(), "delete"), doubt.name)
		require.NotEmpty(t, p.stored().Jobs, doubt.name)
	}

	p.Start()
	p.waitMetric(1, "mongodb_cdc_errors_total", `kind="known_keys"`)
	s.Insert("orders", order(3))
	require.Equal(t, keys(3), keysOf(p.WaitCaughtUp(), "insert"), "changes flow meanwhile")
	list(sound + fmt.Sprintf("users %s\nmixed %[1]s\nmixed {\"_id\":\"admin\"}\n", oid))
	p.settle()
	assert.Equal(t, keys(1), keysOf(p.Sink.Messages(), "delete"))
	require.NoError(t, p.Replica.Diff("orders", "users", "mixed", "visits"))
	p.WaitLog("level=WARN", "lists no key of collection", "visits")
}

func TestAListingFromWindowsIsReadAsACleanOne(t *testing.T) {
	s := newScene(t)
	s.Fill("orders", 4, order)
	p := s.pipeline(`{stream_snapshot: true, control_events: true}`)
	list := p.listFromFile("")
	p.run()
	s.Delete("orders", `{"_id": {"$in": [0, 3]}}`)
	s.RollOplog()

	list("\uFEFF" + key(0) + "\r\n\r\n" + `  { "_id": 1 } ` + "\r\n \t\r\n" + key(2) + "\n\n" + `{"_id": 3}`)
	got := p.run()
	require.Equal(t, []string{"gap", "snapshot_start", "read", "snapshot_end", "delete"}, outline(got))
	assert.True(t, only(t, got, "gap").RecoversDeletes)
	deletes := got.Where("operation", "delete").Where("snapshot_reason", "gap")
	assert.Equal(t, keys(0, 3), deletes.Meta("document_key"))
	assert.Equal(t, keys(0, 3), deletes.Bodies())
	assert.NotContains(t, p.Logs(), "level=ERROR")
}
