package slicing

import (
	"math"
	"slices"

	"github.com/mongocdc/mongocdc/internal/cdc"
)

// rate guesses how many events lie between two cluster times, from those seen
// lately. A time is a second and a tick, which counts the oplog's entries within it.
type rate struct {
	// perTick is the median of recent, which has the events a tick of the last replies.
	// So one idle hour or one huge transaction does not count.
	perTick float64
	recent  []float64
	// lastTick is about the highest of the last second that was seen to end, or zero.
	lastTick   uint32
	eventBytes int
}

func (r *rate) observe(events Events, bytes int) {
	n := events.Len()
	if n == 0 {
		return
	}
	// As a page's size does, it rises at once and falls in steps.
	r.eventBytes = max(1, bytes/n, r.eventBytes/2)

	first, last := events.At(0).Timestamp(), events.At(n-1).Timestamp()
	if first.T != last.T {
		r.lastTick = highestTick(events)
	}
	const kept = 7
	r.recent = append(r.recent[max(0, len(r.recent)-kept+1):], float64(n)/max(1, r.ticksBetween(first, last)))
	r.perTick = slices.Sorted(slices.Values(r.recent))[len(r.recent)/2]
}

// highestTick looks at a sample of the events.
func highestTick(events Events) (highest uint32) {
	const samples = 64
	for i := events.Len() - 1; i >= 0; i -= 1 + events.Len()/samples {
		highest = max(highest, events.At(i).Timestamp().I)
	}
	return max(1, highest, events.At(0).Timestamp().I)
}

// second guesses the ticks of a time's second. One that has outrun the last may go as far again.
func (r *rate) second(at cdc.Time) float64 {
	return max(float64(r.lastTick), 2*float64(at.I)-float64(r.lastTick))
}

func (r *rate) ticksBetween(from, to cdc.Time) float64 {
	if !to.After(from) {
		return 0
	}
	if to.T == from.T {
		return float64(to.I - from.I)
	}
	return float64(to.T-from.T)*r.second(from) + float64(to.I) - float64(from.I)
}

// between returns how many events to expect from one time to another.
func (r *rate) between(from, to cdc.Time) int {
	return int(min(r.ticksBetween(from, to)*r.perTick, math.MaxInt32))
}

// after returns the time by which to expect so many events more. It is later than from.
func (r *rate) after(from cdc.Time, events int) cdc.Time {
	tick := float64(from.I) + math.Ceil(float64(events)/r.perTick)
	if r.lastTick == 0 {
		return cdc.Time{T: from.T, I: uint32(min(tick, math.MaxInt32))}
	}
	second := r.second(from) + 1
	return cdc.Time{T: uint32(min(float64(from.T)+math.Floor(tick/second), math.MaxUint32)), I: uint32(math.Mod(tick, second))}
}
