package clock

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAddStopsAtNever(t *testing.T) {
	for _, c := range []struct {
		from Instant
		d    time.Duration
		want Instant
	}{
		{5, 0, 5},
		{5, -7, -2},
		{0, math.MaxInt64, Never},
		{1, math.MaxInt64, Never},
		{-1, math.MaxInt64, Never - 1},
		{Never, 1, Never},
		{Never, math.MaxInt64, Never},
		{Never - 2, 1, Never - 1},
	} {
		require.Equal(t, c.want, c.from.Add(c.d), "%d + %d", c.from, c.d)
	}
}

func TestFollowsTheClockOfABubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, soon := Now(), Now().Add(time.Second)
		time.Sleep(time.Second - 1)
		require.Equal(t, Instant(time.Second-1), Now()-start)
		require.Equal(t, time.Duration(1), soon.Until())
		require.Equal(t, Now(), At(time.Now()))
		require.True(t, soon.Time().Equal(time.Now().Add(1)))

		require.Zero(t, Now().Until())
		require.Zero(t, start.Until())
		require.Zero(t, Instant(math.MinInt64).Until())
		require.Equal(t, time.Duration(math.MaxInt64), Never.Until(), "Now is negative, so the difference overflows")
	})
}

func TestAtOnTheRealClock(t *testing.T) {
	before := Now()
	now := time.Now()
	require.LessOrEqual(t, before, At(now))
	require.LessOrEqual(t, At(now), Now())
	require.Equal(t, Instant(time.Hour), At(now.Add(time.Hour))-At(now))
	require.Equal(t, before, At(before.Time()))

	wallOnly := now.Round(0).Add(time.Hour)
	require.WithinDuration(t, wallOnly, At(wallOnly).Time(), time.Minute)
	require.Equal(t, Never, At(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)))
	require.Less(t, At(time.Date(1, 1, 2, 0, 0, 0, 0, time.UTC)), before)
}
