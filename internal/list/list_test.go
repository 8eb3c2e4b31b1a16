package list

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAgainstSlices(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	var lists [2]List[int]
	var models [2][]int
	nodes := make([]Node[int], 12)
	for range 5000 {
		k, v := r.IntN(2), r.IntN(len(nodes))
		n, at := &nodes[v], slices.Index(models[k], v)
		linked := at >= 0 || slices.Contains(models[1-k], v)
		require.Equal(t, linked, n.Linked())
		switch op := r.IntN(6); {
		case op < 3 && !linked:
			n.Value = v
			lists[k].Push(n)
			models[k] = append(models[k], v)
		case op == 3:
			require.Equal(t, linked, n.Remove())
			for k := range models {
				models[k] = slices.DeleteFunc(models[k], func(other int) bool { return other == v })
			}
		case op == 4 && len(models[k]) > 0:
			require.Equal(t, models[k][0], lists[k].Pop().Value)
			models[k] = models[k][1:]
		case op == 5 && at >= 0:
			lists[1-k].MoveBefore(n)
			models[k], models[1-k] = slices.Insert(models[k], at, models[1-k]...), nil
		}
		for k, model := range models {
			l := &lists[k]
			var values []int
			for n := l.Front(); n != nil; n = l.After(n) {
				values = append(values, n.Value)
			}
			require.True(t, slices.Equal(model, values), "got %v, want %v", values, model)
			if require.Equal(t, len(model) == 0, l.Empty()); l.Empty() {
				require.Nil(t, l.Back())
				require.Nil(t, l.Pop())
			} else {
				require.Equal(t, model[len(model)-1], l.Back().Value)
			}
		}
	}
}
