package minmax

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAgainstASortedSlice(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 0))
		h := Heap[int]{Compare: cmp.Compare[int]}
		var model []int
		spread := []int{3, 50, 1 << 30}[seed%3] // from many ties to none
		for range 100 {
			switch run := r.IntN(1 << r.IntN(8)); r.IntN(6) {
			case 0, 1, 2:
				for range run {
					model = append(model, r.IntN(spread))
					h.Push(model[len(model)-1])
				}
				slices.Sort(model)
			case 3:
				for range min(run, len(model)) {
					require.Equal(t, model[0], h.PopMin(), "seed %d", seed)
					model = model[1:]
				}
			case 4:
				for range min(run, len(model)) {
					require.Equal(t, model[len(model)-1], h.PopMax(), "seed %d", seed)
					model = model[:len(model)-1]
				}
			case 5:
				match := func(v int) bool { return v%(run+1) == 0 }
				h.DeleteFunc(match)
				model = slices.DeleteFunc(model, match)
			}
			require.Equal(t, len(model), h.Len())
			require.True(t, slices.Equal(model, h.Sorted()), "seed %d", seed)
			require.LessOrEqual(t, cap(h.items), max(4*minSize, 4*len(model)+3), "memory must follow the length")
		}
	}
}

func TestPushThatPanicsChangesNothing(t *testing.T) {
	calls := 0
	h := Heap[int]{Compare: func(a, b int) int {
		if a < 0 {
			if calls++; calls == 3 {
				panic("on the way up")
			}
		}
		return cmp.Compare(a, b)
	}}
	for v := range 500 {
		h.Push(v)
	}
	before := slices.Clone(h.items)
	require.Panics(t, func() { h.Push(-1) })
	require.Equal(t, before, h.items)
}
