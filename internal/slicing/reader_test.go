package slicing_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sort"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mongocdc/mongocdc/internal/cdc"
	"github.com/mongocdc/mongocdc/internal/slicing"
)

const eventBytes = 100

type events []cdc.Position

func (e events) Len() int              { return len(e) }
func (e events) At(i int) cdc.Position { return e[i] }

// oplog has n events. step gives the seconds and ticks before the next, and both
// are zero within a transaction.
func oplog(n int, step func(i int) (seconds, ticks uint32)) (log events) {
	at := cdc.Time{T: 1_800_000_000, I: 1}
	for i := range n {
		seconds, ticks := step(i)
		if at.I += ticks; seconds > 0 {
			at = cdc.Time{T: at.T + seconds, I: 1}
		}
		log = append(log, cdc.Position(fmt.Sprintf("82%08X%08X%08X", at.T, at.I, i)))
	}
	return log
}

func perSecond(n int) func(int) (uint32, uint32) {
	return func(i int) (uint32, uint32) {
		if i%n == n-1 {
			return 1, 0
		}
		return 0, 1
	}
}

// server answers polls in any order, and takes pages at any pace.
type server struct {
	t      *testing.T
	random *rand.Rand
	limits slicing.Limits
	page   int
	log    events
	// later, if set, is the oplog that new cursors read.
	later events
	// One reply in so many fails or is cut short, or none.
	failing, cutting int

	// distant answers all the polls that are under way at once, and counts such trips.
	distant bool

	out                     events
	sent, mostAtOnce, trips int
}

func (s *server) strikes(oneIn int) bool { return oneIn > 0 && s.random.IntN(oneIn) == 0 }

func (s *server) reply(left *events, asked int) slicing.Reply[events] {
	if s.strikes(s.cutting) {
		// As at 16 MB, or among the fragments of one event.
		asked = s.random.IntN(asked)
	}
	n := min(asked, len(*left))
	reply := slicing.Reply[events]{Events: (*left)[:n], Bytes: n * eventBytes, Behind: n == asked, Now: s.log[len(s.log)-1].Timestamp()}
	*left, s.sent = (*left)[n:], s.sent+n
	return reply
}

// read reads the whole log, as the stream does.
func (s *server) read() {
	for own := s.log; len(own) > 0; own = s.log[len(s.out):] {
		reply := s.reply(&own, s.page)
		if s.out = append(s.out, reply.Events...); reply.Behind && len(reply.Events) > 0 {
			s.slice(slicing.New(s.limits, reply), own)
		}
	}
}

func (s *server) slice(r *slicing.Reader[events], own events) {
	cursors := map[slicing.Cursor]*events{slicing.First: &own}
	var pending []slicing.Poll
	for {
		for _, c := range r.Closed() {
			delete(cursors, c)
			pending = slices.DeleteFunc(pending, func(p slicing.Poll) bool { return p.Cursor == c })
		}
		if r.Done() {
			require.Empty(s.t, pending)
			require.LessOrEqual(s.t, len(cursors), 1)
			return
		}
		for _, poll := range r.Polls(s.page) {
			if log := s.log; cursors[poll.Cursor] == nil {
				require.True(s.t, poll.From.After(s.out[len(s.out)-1].Timestamp()), "a slice begins at %v, which is given out already", poll.From)
				if s.later != nil {
					log = s.later
				}
				cursors[poll.Cursor] = new(log[sort.Search(len(log), func(i int) bool { return !log[i].Timestamp().Before(poll.From) }):])
			}
			pending = append(pending, poll)
		}
		s.mostAtOnce = max(s.mostAtOnce, len(cursors))

		page, skip, ready := r.Next()
		require.True(s.t, ready || len(pending) > 0, "the reader waits for nothing")
		if ready && (s.distant || len(pending) == 0 || s.random.IntN(3) > 0) {
			s.out = append(s.out, page[skip:]...)
			r.Advance()
			continue
		}
		s.trips++
		s.random.Shuffle(len(pending), func(i, j int) { pending[i], pending[j] = pending[j], pending[i] })
		answered := 1
		if s.distant {
			answered = len(pending)
		}
		for _, poll := range pending[:answered] {
			if s.strikes(s.failing) {
				r.Failed(poll.Cursor)
			} else {
				r.Replied(poll.Cursor, s.reply(cursors[poll.Cursor], poll.Events))
			}
		}
		pending = pending[answered:]
	}
}

func TestSlicesGiveWhatOneCursorGives(t *testing.T) {
	sliced := 0
	for seed := range uint64(1000) {
		r := rand.New(rand.NewPCG(seed, 0))
		second, transaction, gap := 1+r.IntN(200), 1+r.IntN(60), 1+r.IntN(500)
		s := &server{t: t, random: r, page: 1 + r.IntN(20), failing: 30 * r.IntN(2), cutting: 4 * r.IntN(2)}
		s.limits = slicing.Limits{Cursors: 1 + r.IntN(5), Bytes: eventBytes * r.IntN(12*s.page)}
		s.log = oplog(1+r.IntN(1000), func(i int) (seconds, ticks uint32) {
			switch {
			case i/100%2 == 1 && r.IntN(transaction) > 0:
				return 0, 0
			case r.IntN(gap) == 0:
				return r.Uint32N(5000), r.Uint32N(5000)
			case r.IntN(second) == 0:
				return 1, 0
			}
			return 0, 1 + r.Uint32N(3)
		})
		s.read()
		require.True(t, slices.Equal(s.log, s.out), "seed %d", seed)
		require.LessOrEqual(t, s.mostAtOnce, s.limits.Cursors, "seed %d", seed)
		if s.mostAtOnce > 1 {
			sliced++
		}
	}
	require.Greater(t, sliced, 300)
}

func TestASliceOfAnotherHistoryIsNotGivenOut(t *testing.T) {
	s := &server{t: t, random: rand.New(rand.NewPCG(1, 0)), page: 10, limits: slicing.Limits{Cursors: 4, Bytes: 100 * eventBytes}, log: oplog(2000, perSecond(100))}
	for _, position := range s.log {
		s.later = append(s.later, position+"FF")
	}
	s.read()
	require.Equal(t, 4, s.mostAtOnce)
	require.Equal(t, s.log, s.out)
}

func TestSlicesSaveRoundTripsAndReadLittleTwice(t *testing.T) {
	uneven := rand.New(rand.NewPCG(1, 0))
	for name, step := range map[string]func(int) (uint32, uint32){
		"10 a second": perSecond(10), "2,000 a second": perSecond(2000), "30,000 a second": perSecond(30_000),
		"bulks at uneven rates": func(i int) (uint32, uint32) {
			if i%64 > 0 {
				return 0, 0
			}
			return uint32(uneven.IntN(500) / 499), 1
		},
		"a burst after a quiet day": func(i int) (uint32, uint32) {
			if i < 3000 {
				return 30, 0
			}
			return perSecond(20_000)(i)
		},
		"a burst each hour": func(i int) (uint32, uint32) {
			seconds, ticks := perSecond(20_000)(i)
			return seconds * 3600, ticks
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := &server{t: t, random: rand.New(rand.NewPCG(1, 0)), distant: true, page: 1000, limits: slicing.Limits{Cursors: 4, Bytes: 10_000 * eventBytes}, log: oplog(200_000, step)}
			s.read()
			require.Len(t, s.out, len(s.log))
			require.Less(t, s.trips, len(s.log)/s.page/2)
			require.Less(t, s.sent, len(s.log)*11/10)
		})
	}
}
