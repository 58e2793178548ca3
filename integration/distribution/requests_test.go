package distribution_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.mongodb.org/mongo-driver/v2/bson"

	"github.com/mongocdc/mongocdc/integration/harness"
)

const (
	copyAll      = `{"action": "copy", "collection": "c"}`
	copySome     = `{"action": "copy", "collection": "c", "filter": %s}`
	overHTTP     = `requests: {http_server: {path: /requests, timeout: 90s}}`
	withStatuses = `requests: {http_server: {path: /requests, timeout: 90s, sync_response: {status: "${! @status }"}}}`
)

func requireStored(t *testing.T, p *harness.Pipeline, request string) {
	t.Helper()
	status, reply := p.Request(request)
	require.Equal(t, http.StatusOK, status, reply)
}

func TestAnAckedRequestSurvivesSIGKILLAndShowsInStatus(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Fill("c", 20, harness.Numbered)
	p := db.Pipeline(`{collections: [c], checkpoint_interval: 1h, ` + overHTTP + `}`)
	p.Sink.Block()
	p.StartBinary()
	requireStored(t, p, fmt.Sprintf(copySome, `{"_id": {"$lt": 5}}`))
	p.Kill()
	text, _ := status(t, nil, p.ConfigFile())
	require.Regexp(t, `(?s)"c" \(request 1\).*1 taken so far`, text)

	p.Sink.Release()
	p.StartBinary()
	require.Len(t, p.WaitCopied(), 5)
	requireStored(t, p, copyAll)
	p.Replica.WaitEqual("c")
}

func TestAPlainHTTPServerNeverAnswersABadRequestWith200(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	p := db.Pipeline(`{collections: [c, later], ` + overHTTP + `}`)
	p.StartBinary()
	for request, cause := range map[string]string{
		`copy`: "one JSON object",
		`{"action": "copy", "collection": "later"}`:        "does not exist",
		fmt.Sprintf(copySome, `{"$text":{"$search":"a"}}`): "cannot run the filter",
	} {
		status, reply := p.Request(request)
		require.Equal(t, http.StatusBadGateway, status)
		require.Contains(t, reply, cause)
		p.WaitLog("Refused a request", cause)
	}
	require.InDelta(t, 3, p.Metric("mongodb_cdc_errors_total", "kind", "request"), 0)
}

func TestAnOutageIsNoVerdictOnAFilter(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.OneMember)
	db.Fill("c", 2, harness.Numbered)
	p := db.Pipeline(`{collections: [c], ` + overHTTP + `}`)
	p.StartBinary()
	db.FailCommand(harness.Failure{Commands: []string{"find"}, Code: 8, Times: 4})
	requireStored(t, p, fmt.Sprintf(copySome, `{"_id": 1}`))
	require.Len(t, p.WaitCopied(), 1)
}

func TestARequestWhoseFilterFailsOnADocumentIsGivenUp(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1, "n": "1"}`, `{"_id": 2, "n": "hunter2"}`)
	p := db.Pipeline(`{collections: [c], exclude_fields: {c: [n]}, ` + overHTTP + `}`)
	p.StartBinary()
	requireStored(t, p, fmt.Sprintf(copySome, `{"$expr": {"$gt": [{"$toInt": "$n"}, 5]}}`))
	p.WaitLog("Gave up request 1", "the filter fails on a document")
	require.NotContains(t, p.Logs(), "hunter2")
	require.InDelta(t, 1, p.Metric("mongodb_cdc_errors_total", "kind", "request"), 0)

	requireStored(t, p, fmt.Sprintf(copySome, `{"_id": 1}`))
	require.Len(t, p.WaitCopied(), 1)
	p.Stop()
	require.Empty(t, statusOf(t, nil, p.ConfigFile()).only(t).Checkpoint.Copies)
}

func TestAFileOfRequestsIsTakenWholeButForTheBadOnes(t *testing.T) {
	t.Parallel()
	const many = 130 // more than may be pending
	db := harness.NewDatabase(t, harness.OneMember)
	db.Fill("c", many, harness.Numbered)
	lines := []string{"nonsense", fmt.Sprintf(copySome, `{"$nope": 1}`)}
	for id := range many {
		lines = append(lines, fmt.Sprintf(copySome, bson.D{{Key: "_id", Value: id}}))
	}
	p := db.Pipeline(`{collections: [c]}`)
	p.Setf(`requests: {file: {paths: [%q]}}`, writeFile(t, t.TempDir(), "requests", "%s", strings.Join(lines, "\n")))
	p.Sink.Block()
	p.Start()
	p.WaitLog("waits until fewer are pending")
	p.Sink.Release()
	p.WaitLog("The input of requests has ended")
	p.Replica.WaitEqual("c")
	require.Len(t, p.Sink.Messages(), many)
	require.Equal(t, 2, strings.Count(p.Logs(), "Refused a request"))
}

func TestARequestBeyondTheLimitIsRefusedWhileTheOutputIsBlocked(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	p := db.Pipeline(`{collections: [c], ` + withStatuses + `}`)
	p.Sink.Block()
	p.StartBinary()
	db.Insert("c", `{"_id": 1}`)
	p.Sink.WaitBlocked()
	statuses := make(chan int, 5)
	for range cap(statuses) {
		go func() {
			status := 0
			defer func() { statuses <- status }()
			status, _ = p.Request(fmt.Sprintf(copySome, `{"a": "`+strings.Repeat("a", 15<<10)+`"}`))
		}()
	}
	require.Equal(t, http.StatusTooManyRequests, <-statuses)
	require.Empty(t, statuses, "a request was acked before the checkpoint could hold it")
	p.Sink.Release()
	for range cap(statuses) - 1 {
		require.Equal(t, http.StatusOK, <-statuses)
	}
}

func TestOnlyTheHolderTakesRequests(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	old := db.Pipeline(`{collections: [c], lease: 1h, ` + withStatuses + `}`)
	next := old.Twin()
	old.StartBinary()
	next.StartBinary()
	status, _ := next.Request(copyAll)
	require.Equal(t, http.StatusNotFound, status)
	old.Stop()
	next.WaitLog("Resuming at")
	requireStored(t, next, copyAll)
	next.Replica.WaitEqual("c")
}

func TestRequestsAreTakenAgainInTheNextTerm(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	p := db.Pipeline(`{collections: [c], lease: 2s, ` + withStatuses + `}`)
	cut := sharedCaches["file"](t, db)(p)
	p.StartBinary()
	mend := cut()
	status, reply := p.Request(copyAll)
	require.Equal(t, http.StatusBadGateway, status)
	require.Contains(t, reply, "send it again")
	mend()
	p.WaitLog("Resuming at")
	requireStored(t, p, copyAll)
	p.Replica.WaitEqual("c")
}
