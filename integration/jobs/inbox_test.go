package jobs

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

const receipts = "inbox_receipts"

func post(t *testing.T, inbox *harness.Process, id, body string) reply {
	return send(t, http.MethodPost, "http://"+inbox.Address()+"/inbox", http.Header{"Idempotency-Key": {id}}, body)
}

func delivered(t *testing.T, inbox *harness.Process) []string {
	content, err := os.ReadFile(filepath.Join(inbox.Dir, "inbox.jsonl"))
	require.NoError(t, err)
	return strings.Fields(string(content))
}

func TestTheInboxWritesAReceiptOnlyAfterItsOutput(t *testing.T) {
	db := newDatabase(t)
	inbox := example(t, db, "inbox.yaml")
	inTheWay := filepath.Join(inbox.Dir, "inbox.jsonl")
	require.NoError(t, os.Mkdir(inTheWay, 0o700))
	inbox.Start()

	require.Equal(t, http.StatusBadGateway, post(t, inbox, "a", "first").status)
	require.Zero(t, count(t, db, receipts, bson.M{}))

	require.NoError(t, os.Remove(inTheWay))
	require.Equal(t, http.StatusOK, post(t, inbox, "a", "first").status)
	inbox.Kill()
	inbox.Start()
	require.Equal(t, http.StatusOK, post(t, inbox, "a", "repeat").status)
	require.Equal(t, http.StatusOK, post(t, inbox, "b", "second").status)
	require.Contains(t, post(t, inbox, "", "nameless").body, "Idempotency-Key header is missing")

	require.Equal(t, []string{"first", "second"}, delivered(t, inbox))
	require.Equal(t, 2, count(t, db, receipts, bson.M{}))
}

func TestTheInboxRefusesAMessageWhoseReceiptItCannotLookFor(t *testing.T) {
	db := newDatabase(t)
	inbox := example(t, db, "inbox.yaml")
	inbox.Env = append(inbox.Env, "MONGO_URL="+db.Server.URL()+"&appName="+db.Name())
	inbox.Start()
	require.Equal(t, http.StatusOK, post(t, inbox, "a", "first").status)

	const unauthorized = 13
	db.FailCommand(harness.Failure{Commands: []string{"find"}, Code: unauthorized})
	require.Equal(t, http.StatusBadGateway, post(t, inbox, "a", "repeat").status)
	require.Equal(t, []string{"first"}, delivered(t, inbox))
}

func TestAChangeTravelsThroughOutboxAndInbox(t *testing.T) {
	db := newDatabase(t)
	inbox, dispatcher := example(t, db, "inbox.yaml"), example(t, db, "outbox-dispatch.yaml")
	dispatcher.Env = append(dispatcher.Env, "DISPATCH_URL=http://"+inbox.Address()+"/inbox")
	example(t, db, "outbox.yaml").Start()
	inbox.Start()
	dispatcher.Start()

	db.Insert("orders", `{"_id": 1}`, `{"_id": 2}`)
	waitCount(t, db, outbox, dispatched, 2)
	db.Update(outbox, `{}`, `{"$set": {"DispatchedAtUtc": null}}`)
	waitCount(t, db, outbox, dispatched, 2)

	require.Equal(t, payloads(staged(t, db)), delivered(t, inbox))
}
