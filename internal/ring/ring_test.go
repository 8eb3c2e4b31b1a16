package ring

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAgainstASlice(t *testing.T) {
	for seed := range uint64(20) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var r Ring[int]
		var model []int
		for step, next := 0, 1; step < 100; step++ {
			switch run := rng.IntN(1 << rng.IntN(9)); rng.IntN(6) {
			case 0, 1, 2:
				for range run {
					r.Push(next)
					model, next = append(model, next), next+1
				}
			case 3:
				for range min(run, len(model)) {
					require.Equal(t, model[0], r.PopFront())
					model = model[1:]
				}
			case 4:
				for range min(run, len(model)) {
					require.Equal(t, model[len(model)-1], r.PopBack())
					model = model[:len(model)-1]
				}
			case 5:
				match := func(v int) bool { return v%(run+1) == 0 }
				r.DeleteFunc(match)
				model = slices.DeleteFunc(model, match)
			}
			require.Equal(t, len(model), r.Len())
			require.True(t, slices.Equal(model, slices.Collect(r.All())), "seed %d", seed)
			require.LessOrEqual(t, len(r.buf), max(keptSize, 8*len(model)), "memory must follow the length")
			held := slices.DeleteFunc(slices.Clone(r.buf), func(v int) bool { return v == 0 })
			require.Len(t, held, len(model), "free slots must be cleared")
		}
	}
}
