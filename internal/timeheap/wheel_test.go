package timeheap

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/executor/executor/internal/clock"
)

func TestWheelFeedsAHeapInOrder(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 5))
		now := []clock.Instant{math.MinInt64, -1 << 20, 0, 1<<40 - 1}[seed%4]
		var w Wheel[int]
		var h Heap[int]
		var model []*entry
		w.Start(now)
		for step := range 3000 {
			growing := step/750%2 == 0
			switch op := random.IntN(100); {
			case len(model) == 0, op < 20, growing && op < 70:
				e := &entry{Value: step, Order: uint64(step), Due: clock.Never}
				if op > 0 { // each seed has its own reach, and so its own number of levels
					e.Due = now + clock.Instant(random.Int64N(1<<random.Uint64N(1+seed)))
				}
				if e.Due = max(e.Due, now); !w.Add(e) {
					h.Push(e)
				}
				i, _ := slices.BinarySearchFunc(model, e, byDue)
				model = slices.Insert(model, i, e)
			case op == 99 && step%16 == 0:
				w.Spill(&h)
				require.True(t, slices.Equal(model, h.Sorted()), "seed %d, step %d", seed, step)
			case op%2 == 0:
				i := random.IntN(len(model))
				require.NotEqual(t, w.Remove(model[i]), h.Remove(model[i]), "it was in both or in neither")
				require.False(t, w.Remove(model[i]))
				model = slices.Delete(model, i, i+1)
			case model[0].Due != clock.Never:
				for h.Len() == 0 || h.First().Due >= w.Bound() {
					require.LessOrEqual(t, w.Bound(), model[0].Due)
					w.Advance().PushTo(&h)
				}
				require.Same(t, model[0], h.First(), "seed %d, step %d", seed, step)
				h.Remove(model[0])
				now, model = model[0].Due, model[1:]
			}
			if w.Len()+h.Len() != len(model) {
				t.Fatalf("seed %d, step %d: the lengths differ", seed, step)
			}
		}
	}
}

func TestBucketsFollowTheirLength(t *testing.T) {
	var w Wheel[int]
	w.Start(0)
	var held []*entry
	add := func() {
		held = append(held, &entry{Due: 1 << tickBits})
		require.True(t, w.Add(held[len(held)-1]))
	}
	removeOldest := func() {
		require.True(t, w.Remove(held[0]))
		held = held[1:]
	}
	size := func() int { return cap(w.levels[0].buckets[1].entries) }
	for range 1000 {
		add()
	}
	for range 10_000 {
		add()
		removeOldest()
		require.LessOrEqual(t, size(), 2002)
	}
	for len(held) > 0 {
		removeOldest()
		require.LessOrEqual(t, size(), 32*len(held))
	}
	require.Equal(t, clock.Never, w.Bound())
}
