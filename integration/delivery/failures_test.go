package delivery_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

const (
	codeInternalError   = 1
	codeHostUnreachable = 6
	codeCursorNotFound  = 43
)

func TestFailedCommandsRepeatAndLoseNothing(t *testing.T) {
	db := newDatabase(t)
	db.Fill("c", 100, harness.Numbered)
	p := pipeline(db, `{stream_snapshot: true, read_batch_size: 10}`)
	copying := db.FailCommand(harness.Failure{Commands: []string{"getMore", "find"}, Code: codeInternalError, Times: 4})
	require.NoError(t, p.Launch())
	require.Equal(t, keys(0, 100), p.WaitCopied().Meta("document_key"))
	copying.WaitHit()
	copying.Off()

	failures := []harness.Failure{
		{Commands: []string{"getMore"}, Code: codeCursorNotFound},
		{Commands: []string{"getMore"}, Code: codeInternalError},
		{Commands: []string{"getMore", "aggregate"}, CloseConnection: true},
		{Commands: []string{"find"}, Code: codeInternalError},
	}
	for i, failure := range failures {
		failure.Times = 2
		point := db.FailCommand(failure)
		increment(db, i)
		point.WaitHit()
		p.Sink.WaitCount(100 + i + 1)
		point.Off()
	}
	require.Equal(t, keys(0, len(failures)), p.WaitCaughtUp()[100:].Meta("document_key"))
	require.NoError(t, p.Replica.Diff("c"))
}

// The driver resumes a stream by itself, without a pause and without a word.
func TestALastingFailureIsReportedAndRetriedCalmly(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		options  string
		commands []string
		// Under timeoutMS the driver retries for that long, as the option asks.
		calm bool
	}{
		"of every read":                {"", []string{"getMore", "aggregate"}, true},
		"of every poll":                {"", []string{"getMore"}, true},
		"of every read, with timeouts": {"&timeoutMS=500", []string{"getMore", "aggregate"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			db := newDatabase(t)
			p := pipeline(db, `{}`)
			p.Setf(`{url: %q}`, db.Server.URL()+c.options)
			p.Start()

			began := time.Now()
			point := db.FailCommand(harness.Failure{Commands: c.commands, Code: codeHostUnreachable, Labels: []string{"ResumableChangeStreamError"}})
			harness.Eventually(t, func() error {
				if p.Ready() == nil {
					return errors.New("the input is still ready")
				}
				return nil
			})
			p.WaitLog("cannot read the change stream")
			if c.calm {
				require.Less(t, float64(point.Hits()), 30+20*time.Since(began).Seconds())
			}
			point.Off()

			db.Insert("c", `{"_id": 1}`)
			require.Equal(t, key(1), p.Sink.WaitCount(1)[0].Key())
			p.WaitReady()
		})
	}
}

func TestNothingIsWrittenToTheSource(t *testing.T) {
	db := newDatabase(t)
	db.Fill("c", 50, harness.Numbered)
	p := pipeline(db, `
collections: [c, absent]
stream_snapshot: true
snapshot_order: interleaved
snapshot_parallelism: 4
backfills: [{id: again, collection: c, filter: '{"n": 0}'}]`)
	writes := db.FailCommand(harness.Failure{Code: codeInternalError, Commands: []string{
		"insert", "update", "delete", "findAndModify", "bulkWrite", "create", "createIndexes", "collMod", "drop", "applyOps", "appendOplogNote",
	}})
	operations := profile(t, db)
	p.Start()
	increment(db, 1)
	p.WaitCopied()
	p.WaitConverged("c")
	p.Stop()

	require.Zero(t, writes.Hits())
	require.NotEmpty(t, operations(`{"command.pipeline": {"$exists": true}}`))
	for _, op := range operations(`{"command.pipeline": {"$exists": true}}`) {
		require.NotRegexp(t, `"\$(out|merge)"`, op.Lookup("command").String())
	}
}
