package topology_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func inBothZones(i int) any { return fmt.Sprintf(`{"_id": %d, "zone": %d, "n": 0}`, i, i%2*100) }

func TestRequestsThroughMongos(t *testing.T) {
	db := newByZone(t)
	db.Fill("c", 10, inBothZones)
	p := pipeline(db, `{stream_snapshot: false, requests: {http_server: {path: /requests, timeout: 90s}}}`)
	p.Setf(`{database: null, database_patterns: [%q]}`, db.Name())
	p.StartBinary()
	status, reply := p.Request(`{"action": "copy", "collection": "c", "filter": {"n": {"$nope": 1}}}`)
	require.Equal(t, http.StatusBadGateway, status)
	require.Contains(t, reply, "cannot run the filter")
	status, reply = p.Request(`{"action": "copy", "collection": "c", "filter": {"_id": {"$lt": 4}}}`)
	require.Equal(t, http.StatusOK, status, reply)
	waitRows(t, p, `{"_id": {"$lt": 4}}`, db)
}

func TestAJobThatEndsThroughMongosAndSIGKILL(t *testing.T) {
	db := newByZone(t)
	db.Fill("c", 60, inBothZones)
	p := pipeline(db, `{stop_when: caught_up, read_batch_size: 10, checkpoint_limit: 10}`)
	p.Sink.BlockAfter(20)
	p.StartBinary()
	p.Sink.WaitBlocked()
	p.Kill()
	p.Sink.Release()
	for id := range 2 {
		db.Update("c", `{}`, incrementN)
		db.Delete("c", fmt.Sprintf(`{"_id": %d}`, id))
		p.LaunchBinary()
		require.Zero(t, p.ExitCode())
		require.NoError(t, p.Replica.Diff("c"))
	}
}
