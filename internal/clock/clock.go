// Package clock holds monotonic instants in eight bytes.
package clock

import (
	"math"
	"time"
)

var origin = time.Now()

// Instant is a time in nanoseconds from the start of the process. It is negative inside
// testing/synctest, so no value stands for "unset".
type Instant int64

// Never is later than every instant that Now returns.
const Never Instant = math.MaxInt64

// Now returns the current instant. It reads only the monotonic clock, at half the cost of time.Now.
func Now() Instant { return Instant(time.Since(origin)) }

// At returns the instant of t.
func At(t time.Time) Instant {
	if t.Round(0) == t { //nolint:staticcheck // == is the test for a monotonic reading
		return Instant(max(t.Add(-wallStep()).Sub(origin), math.MinInt64/2))
	}
	return Instant(t.Sub(origin))
}

// wallStep returns how far the wall clock has been set forward since origin. The two clocks are not read
// at one instant, so it drops that jitter, which would give equal times different instants.
func wallStep() time.Duration {
	read := func() time.Duration {
		now := time.Now()
		return now.Round(0).Sub(origin) - now.Sub(origin)
	}
	// A pause between the clocks lowers a reading, and is all but never in three.
	step := max(read(), read(), read()).Truncate(time.Millisecond)
	if step < 0 {
		step -= time.Millisecond // late rather than early
	}
	return step
}

// Add returns i+d, or Never if that is too late to represent.
func (i Instant) Add(d time.Duration) Instant {
	if sum := i + Instant(d); d <= 0 || sum > i {
		return sum
	}
	return Never
}

// Until returns the time left before i: zero if it has passed, and at most the longest duration.
func (i Instant) Until() time.Duration {
	now := Now()
	switch left := time.Duration(i - now); {
	case i <= now:
		return 0
	case left < 0:
		return math.MaxInt64
	default:
		return left
	}
}

// Time returns i as a time.Time.
func (i Instant) Time() time.Time { return origin.Add(time.Duration(i)) }
