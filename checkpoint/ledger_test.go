package checkpoint

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// The model is a list of marks, one for each message and one after each entry.
// The state must be at the last mark before the first unacked message.
func TestTheLedgerReleasesExactlyTheAckedPrefix(t *testing.T) {
	type mark struct {
		entry *Entry // nil for the end of one
		index int
		acked bool
	}
	rapid.Check(t, func(t *rapid.T) {
		var (
			ledger Ledger
			marks  []*mark
		)
		state, opened, closed := NewState(), 0, 0
		add := func(m *mark) cdc.Position {
			marks = append(marks, m)
			return cdc.Position(fmt.Sprintf("%06d", len(marks)))
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				e := &Entry{Partial: Advance{}}
				for i := range rapid.IntRange(0, 4).Draw(t, "messages") {
					e.Messages = append(e.Messages, cdc.Message{Kind: &cdc.Kind{}, Resume: string(add(&mark{entry: e, index: i}))})
				}
				e.Edits = []Edit{Advance{Position: add(&mark{acked: true})}}
				ledger.Add(e)
				opened++
			},
			"ack": func(t *rapid.T) {
				waiting := slices.DeleteFunc(slices.Clone(marks), func(m *mark) bool { return m.acked })
				if len(waiting) == 0 {
					t.Skip()
				}
				m := waiting[rapid.IntRange(0, len(waiting)-1).Draw(t, "message")]
				m.acked = true
				m.entry.Ack(m.index)
			},
			"": func(t *rapid.T) {
				edits, entries := ledger.Release()
				for _, edit := range edits {
					state.Apply(edit)
				}
				closed += len(entries)
				prefix := slices.IndexFunc(marks, func(m *mark) bool { return !m.acked })
				if prefix < 0 {
					prefix = len(marks)
					require.Equal(t, opened, closed)
				}
				want := cdc.NoPosition
				if prefix > 0 {
					want = cdc.Position(fmt.Sprintf("%06d", prefix))
				}
				require.Equal(t, want, state.Position)
			},
		})
	})
}

func TestAckedReadsShrinkTheirRange(t *testing.T) {
	state, job := sample(), JobID{Namespace: inShop("orders"), Kind: Copy}
	e := &Entry{Partial: Progress{Job: job, Range: 2, Rest: cdc.Range{Past: true}, Done: 7}}
	for id := range int64(3) {
		e.Messages = append(e.Messages, cdc.Message{Resume: string(bound(id))})
	}
	var ledger Ledger
	ledger.Add(e)
	e.Ack(0)
	e.Ack(1)
	edits, closed := ledger.Release()
	require.Empty(t, closed)
	require.Equal(t, []Edit{Progress{Job: job, Range: 2, Rest: cdc.Range{From: bound(int64(1)), Past: true}, Done: 9}}, edits)

	before := state.Clone()
	state.Apply(edits[0])
	require.Equal(t, sample(), *before, "a clone is not changed")
	got, _ := state.Job(job)
	require.EqualValues(t, 9, got.Done)
}
