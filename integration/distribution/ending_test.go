package distribution_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/integration/harness"
)

const export = `{collections: [c], stream_snapshot: true, stop_when: copied, read_batch_size: 10, checkpoint_limit: 10, checkpoint_interval: 1h}`

func TestASignalBeforeTheEndFailsTheRunAndTheNextGoesOn(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Fill("c", 50, harness.Numbered)
	p := db.Pipeline(export)
	p.Set(`lease: 1h`) // a run that kept it would hold up the next
	p.Sink.RejectAfter(20)
	p.StartBinary()
	p.Sink.WaitCount(20)
	require.ErrorContains(t, p.TryStop(), "exit status 1")
	p.WaitLog("is partial: it was stopped before stop_when was met")
	text, _ := status(t, nil, p.ConfigFile())
	require.Regexp(t, `(?s)stop_when +copied.*20 of about 50`, text)

	p.Sink.Decide(nil)
	for range 2 {
		p.LaunchBinary()
		require.Zero(t, p.ExitCode())
		require.Len(t, p.Sink.Messages(), 50)
	}
	require.NoError(t, p.Replica.Diff("c"))
}

func TestADroppedMessageFailsTheRun(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	p := db.Pipeline(export)
	p.Set(`auto_replay_nacks: false`)
	p.Sink.Decide(func(context.Context, harness.Messages) harness.Verdict { return harness.RejectBatch() })
	p.LaunchBinary()
	require.Equal(t, 1, p.ExitCode())
	p.WaitLog("is partial: 1 rejected messages were dropped")
}

func TestAnExportOfAMisspeltCollectionFailsTheRun(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	p := db.Pipeline(export)
	p.Set(`collections: [c, odrers]`)
	p.LaunchBinary()
	require.Equal(t, 1, p.ExitCode())
	p.WaitLog("is partial", "odrers", "does not exist")
}

func TestAFilterThatTheServerRefusesFailsTheRun(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	p := db.Pipeline(export)
	p.Set(`filters: {c: '{"$nope": 1}'}`)
	p.LaunchBinary()
	require.Equal(t, 1, p.ExitCode())
	p.WaitLog("is partial", "$nope")

	p.Set(`filters: {c: '{"_id": 1}'}`)
	p.LaunchBinary()
	require.Zero(t, p.ExitCode())
	require.Len(t, p.Sink.Messages(), 1)
}

func TestAnEditedFilterFailsTheRunIfNoKeysAreKept(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	p := db.Pipeline(`{collections: [c], stop_when: caught_up}`)
	for _, run := range []struct {
		filter string
		code   int
	}{{`{"a": 1}`, 0}, {`{"a": 1}`, 0}, {`{}`, 0}, {`{"a": 2}`, 1}} {
		p.Setf(`filters: {c: %q}`, run.filter)
		p.LaunchBinary()
		require.Equal(t, run.code, p.ExitCode(), run.filter)
	}
	p.WaitLog("is partial: Deletes are missing")
}

func TestAGapThatIsNotWhollyRepairedFailsTheRun(t *testing.T) {
	t.Parallel()
	db := harness.NewPrivateDatabase(t, harness.TinyOplog)
	db.Fill("c", 3, harness.Numbered)
	causes := map[*harness.Pipeline]string{}
	for fields, cause := range map[string]string{
		`on_unresumable_position: fail`:                 "cannot be read",
		`on_unresumable_position: reset`:                "were skipped",
		`{stream_snapshot: true, remembered_keys: "0"}`: "Deletes are missing",
		`stream_snapshot: true`:                         "",
	} {
		p := db.Pipeline(`{collections: [c], stop_when: caught_up, read_max_wait: 100ms}`)
		p.Set(fields)
		p.LaunchBinary()
		require.Zero(t, p.ExitCode())
		causes[p] = cause
	}
	db.Delete("c", `{"_id": 1}`)
	db.RollOplog()
	for p, cause := range causes {
		p.LaunchBinary()
		if cause == "" {
			require.Zero(t, p.ExitCode())
			require.NoError(t, p.Replica.Diff("c"))
		} else {
			require.Equal(t, 1, p.ExitCode(), cause)
			p.WaitLog("is partial", cause)
		}
	}
}

func TestARunDoesNotEndUntilItsCheckpointIsStored(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	p := db.Pipeline(export)
	p.Set(`{lease: 0s, remembered_keys: "0"}`)
	cut := sharedCaches["file"](t, db)(p)
	p.Sink.Block()
	p.StartBinary()
	p.Sink.WaitBlocked()
	mend := cut()
	p.Sink.Release()
	p.WaitLog("a restart would repeat them")
	require.NoError(t, p.Ready())
	mend()
	require.Zero(t, p.ExitCode())
}

func TestAStandbyRunsOnceTheHolderHasEnded(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	first := db.Pipeline(`{collections: [c], stream_snapshot: true, stop_when: caught_up, lease: 1h}`)
	second := first.Twin()
	first.Sink.Block()
	first.StartBinary()
	first.Sink.WaitBlocked()
	second.StartBinary()
	require.ErrorContains(t, second.TryStop(), "exit status 1")
	second.StartBinary()
	db.Insert("c", `{"_id": 2}`)
	first.Sink.Release()
	require.Zero(t, first.ExitCode())
	require.Zero(t, second.ExitCode())
	require.NoError(t, first.Replica.Diff("c"))
}

func TestAProgramThatCannotShowAPartialResultIsWarned(t *testing.T) {
	t.Parallel()
	db := harness.NewDatabase(t, harness.OneMember)
	db.Insert("c", `{"_id": 1}`)
	p := db.Pipeline(export)
	require.NoError(t, p.Launch())
	p.WaitLog("exits with 0 even if", "commands.RunCLI")
	p.WaitLog("The input ends, as stop_when")
}
