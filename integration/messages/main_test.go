// Package messages_test checks what messages hold, against real servers: their
// bodies, metadata and schemas, and the fields that say what is captured.
package messages_test

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// newDatabase makes t parallel, and gives it a database with a collection "c"
// that has images wherever the server can keep them.
func newDatabase(t *testing.T) *harness.Database {
	t.Helper()
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	create := bson.D{{Key: "create", Value: "c"}}
	if db.Server.AtLeast(6, 0) {
		create = append(create, bson.E{Key: "changeStreamPreAndPostImages", Value: bson.M{"enabled": true}})
	}
	db.Run(create)
	return db
}

// pipeline captures the collection "c", unless the fields say otherwise.
func pipeline(db *harness.Database, fields string) *harness.Pipeline {
	p := db.Pipeline(`{collections: [c], read_max_wait: 50ms, checkpoint_interval: 30ms}`)
	p.Set(fields)
	return p
}

// start starts a pipeline. If that needs images and the server has none, it
// checks the refusal instead, and returns false.
func start(t *testing.T, db *harness.Database, p *harness.Pipeline, needsImages bool) bool {
	t.Helper()
	if !needsImages || db.Server.AtLeast(6, 0) {
		p.Start()
		return true
	}
	requireRefused(t, p, "MongoDB 6.0")
	return false
}

// requireRefused checks that a pipeline logs why it cannot connect, and emits nothing.
func requireRefused(t *testing.T, p *harness.Pipeline, parts ...string) {
	t.Helper()
	require.NoError(t, p.Launch())
	p.WaitLog(parts...)
	require.Error(t, p.Ready())
	require.Empty(t, p.Sink.Messages())
}

// next makes one write and returns its message, so that a lookup sees no later write.
func next(p *harness.Pipeline, write func()) harness.Message {
	before := len(p.Sink.Messages())
	write()
	return p.Sink.WaitCount(before + 1)[before]
}

// stage returns an update that is a pipeline of one stage.
func stage(t *testing.T, text string) bson.A { return bson.A{harness.Doc(t, text)} }

// member returns the JSON text at a path in a body, byte for byte, or "" if there is none.
func member(t *testing.T, body string, path ...string) string {
	t.Helper()
	for _, name := range path {
		var object map[string]json.RawMessage
		require.NoError(t, json.Unmarshal([]byte(body), &object), body)
		body = string(object[name])
	}
	return body
}

func manual(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/messages.md")
	require.NoError(t, err)
	return string(page)
}
