package messages_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

// tap forwards connections to a server, and keeps all that the server sends.
type tap struct {
	mu      sync.Mutex
	replies bytes.Buffer
}

func (w *tap) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.replies.Write(p)
}

func (w *tap) saw(text string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return bytes.Contains(w.replies.Bytes(), []byte(text))
}

func newTap(t *testing.T, db *harness.Database) (w *tap, url string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	w = new(tap)
	forward := func(to net.Conn, from io.Reader) {
		defer to.Close()
		_, _ = io.Copy(to, from) // ends when either side hangs up
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", db.Server.Members[0].Address()); err == nil {
				go forward(server, client)
				go forward(client, io.TeeReader(server, w))
			}
		}
	}()
	return w, "mongodb://" + listener.Addr().String() + "/?directConnection=true"
}

// gives makes some writes, and returns the operation and the body of each of their messages.
func gives(p *harness.Pipeline, write func()) (got []string) {
	before := len(p.WaitCaughtUp())
	write()
	for _, m := range p.WaitCaughtUp()[before:] {
		got = append(got, m.Operation()+" "+m.Body)
	}
	return got
}

func TestAFilterIsJudgedByTheServer(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 1, "in": true, "v": "shown"}`, `{"_id": 2, "v": "secret"}`)
	wire, url := newTap(t, db)
	p := pipeline(db, `{stream_snapshot: true, json_marshal_mode: relaxed, collections: [c, whole], filters: {"*": '{"in": true}', whole: "{}"},
		backfills: [{id: b, collection: c, filter: '{"_id": 2}'}]}`)
	p.Setf(`{url: %q}`, url)
	p.Start()
	require.Equal(t, []string{`{"_id":1,"in":true,"v":"shown"}`}, p.WaitCopied().Bodies())

	require.Empty(t, gives(p, func() {
		db.Insert("c", `{"_id": 3, "v": "secret", "list": [1, 2, 3]}`)
		db.Update("c", `{"_id": 2}`, `{"$set": {"v": "another secret", "a.b": "secret"}}`)
		db.Update("c", `{"_id": 3}`, stage(t, `{"$set": {"list": [1, 2]}}`))
	}))
	require.Equal(t, []string{`update {"_id":3,"list":[1,2],"in":true}`}, gives(p, func() {
		db.Update("c", `{"_id": 3}`, `{"$set": {"in": true}, "$unset": {"v": 1}}`)
	}))
	require.Equal(t, []string{`delete {"_id":1}`, `delete {"_id":3}`}, gives(p, func() {
		db.Update("c", `{"_id": 1}`, `{"$unset": {"in": 1}, "$set": {"v": "secret"}}`)
		db.Replace("c", `{"_id": 3}`, `{"v": "secret"}`)
	}))
	require.Equal(t, []string{`insert {"_id":4,"in":true}`, `replace {"_id":2,"in":true}`, `insert {"_id":1}`}, gives(p, func() {
		db.Insert("c", `{"_id": 4, "in": true}`)
		db.Replace("c", `{"_id": 2}`, `{"in": true}`)
		db.Insert("whole", `{"_id": 1}`)
	}))
	db.Replace("c", `{"_id": 4}`, `{"_id": 4.0, "in": true}`)
	p.WaitCaughtUp()
	require.Equal(t, []string{`{"_id":{"$numberDouble":"4.0"}}`, `{"_id":{"$numberInt":"2"}}`}, p.Replica.Keys("c"))
	require.True(t, wire.saw("shown"))
	require.False(t, wire.saw("secret"))
}

func TestAFilterHasItsCollectionsCollationInTheStreamToo(t *testing.T) {
	db := newDatabase(t)
	db.Run(`{"create": "folded", "collation": {"locale": "en", "strength": 2}}`)
	db.Insert("folded", `{"_id": 1, "region": "EU"}`)
	p := pipeline(db, `{stream_snapshot: true, collections: [folded], filters: {folded: '{"region": "eu"}'}}`)
	p.Start()
	p.WaitCopied()
	db.Insert("folded", `{"_id": 2, "region": "Eu"}`)
	p.WaitConverged("folded")
}

func TestAFilterThatTheServerRefusesStopsTheInput(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 1}`)
	p := pipeline(db, `{stream_snapshot: true, collections: [c, later], filters: {later: '{"n": {"$over": 1}}'}}`)
	requireRefused(t, p, "field filters", "later", "$over")
}

func TestAnIgnoredUpdateGivesNoMessageAndNoLookup(t *testing.T) {
	db := newDatabase(t)
	db.Insert("c", `{"_id": 1, "devices": [{"seen": 0}], "by": {"a": {"seen": 0}}, "level": 1}`)
	p := pipeline(db, `{ignore_updates: {"*": [seen], c: [devices.seen, by.*.seen, level]}, filters: {c: '{"level": {"$lt": 3}}'}}`)
	p.Start()
	p.WaitCaughtUp()
	lookups := db.FailCommand(harness.Failure{Commands: []string{"find"}, Stall: 1})
	require.Empty(t, gives(p, func() {
		db.Update("c", `{}`, `{"$inc": {"seen": 1, "devices.0.seen": 1, "by.a.seen": 1}}`)
		db.Update("c", `{}`, `{"$unset": {"seen": 1}}`)
	}))
	require.Zero(t, lookups.Hits())

	for _, c := range [][2]string{
		{`{"$inc": {"seen": 1, "other": 1}}`, "update"},
		{`{"$set": {"by.b": {"seen": 1}}}`, "update"},
		{`{"$set": {"level": 3}}`, "delete"},
		{`{"$set": {"level": 2}}`, "update"},
	} {
		require.Equal(t, c[1], next(p, func() { db.Update("c", `{}`, c[0]) }).Operation(), c[0])
	}
	require.NotZero(t, lookups.Hits())
}

func TestIgnoringEveryFieldHidesNoChangeOfKey(t *testing.T) {
	for _, mode := range []string{"update_lookup", "partial_update"} {
		t.Run(mode, func(t *testing.T) {
			db := newDatabase(t)
			p := pipeline(db, fmt.Sprintf(`{document_mode: %s, ignore_updates: {c: ["*"]}}`, mode))
			p.Start()
			db.Insert("c", `{"_id": 1, "padding": "long enough for the server to report an edit, and not a replacement"}`)
			require.Empty(t, gives(p, func() { db.Update("c", `{}`, `{"$set": {"n": 1}}`) }))
			db.Update("c", `{}`, stage(t, `{"$set": {"_id": 1.0}}`))
			p.WaitConverged("c")
		})
	}
}

func TestTheLogNamesTheDatabaseAndNoValueOutsideAFilter(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1, "n": "7"}`)
	p := db.Pipeline(`{collections: [c], stream_snapshot: true, filters: {c: '{"$expr": {"$gt": [{"$toInt": "$n"}, 5]}}'}}`)
	p.Setf(`database_patterns: [%q]`, db.Name())
	p.Start()
	p.WaitLog("Copied collection", db.Name()+".c")
	db.Insert("c", `{"_id": 2, "n": "hunter2"}`)
	p.WaitLog("ConversionFailure", "edit the filter")
	require.NotContains(t, p.Logs(), "hunter2")
}
