package checkpoint

import (
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// A flag on the command line still overrides this.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent())
}

// The naive ledger is a flat list of every message, and of the end of every
// entry, with a flag for each. The state is the run of set flags at its start.
func TestTheStateIsTheAckedPrefix(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		type message struct {
			entry     *Entry
			index, at int
		}
		var (
			ledger  = NewLedger(&State{})
			names   []string
			acked   []bool
			waiting []message
			closed  int
		)
		for n := range rapid.IntRange(1, 60).Draw(t, "steps") {
			if len(waiting) == 0 || rapid.IntRange(0, 3).Draw(t, "action") == 0 {
				length := rapid.IntRange(0, 4).Draw(t, "length")
				entry := &Entry{Advance: func(s *State, from, to int) {
					for i := from; i < to; i++ {
						s.Backfills = append(s.Backfills, fmt.Sprint(n, i))
					}
					if to == length {
						s.Backfills = append(s.Backfills, "end")
					}
				}}
				ledger.Add(entry, length)
				for i := range length {
					waiting = append(waiting, message{entry, i, len(names)})
					names, acked = append(names, fmt.Sprint(n, i)), append(acked, false)
				}
				names, acked = append(names, "end"), append(acked, true)
			} else {
				i := rapid.IntRange(0, len(waiting)-1).Draw(t, "ack")
				waiting[i].entry.Ack(waiting[i].index)
				acked[waiting[i].at] = true
				waiting = slices.Delete(waiting, i, i+1)
			}

			before := len(ledger.State().Backfills)
			newlyClosed, moved := ledger.Advance()
			closed += newlyClosed
			want := names[:slices.Index(append(slices.Clone(acked), false), false)]
			require.True(t, slices.Equal(want, ledger.State().Backfills), "want %q, got %q", want, ledger.State().Backfills)
			require.Equal(t, len(want) > before, moved)
			require.Len(t, slices.DeleteFunc(slices.Clone(want), func(name string) bool { return name != "end" }), closed)
		}
	})
}

func TestThePositionNeverMovesBack(t *testing.T) {
	s := State{Position: "82B", Repairs: 2}
	s.Advance("82A")
	s.Advance("")
	s.Advance("82B")
	require.Equal(t, State{Position: "82B", Repairs: 2}, s)
	s.Advance("82C")
	require.Equal(t, State{Position: "82C"}, s)
}

func TestACloneSharesNothing(t *testing.T) {
	original := &sample().State
	clone := original.Clone()
	clone.Copies[0].Ranges[0].Finished = false
	clone.Backfills[0] = "other"
	clone.Finish(clone.Copies[0].CopyID)
	require.Equal(t, &sample().State, original)
}
